"""Models of processes that have memory. `identify.py` is the way in."""

from nnedge.models.dynamic.identify import identify
from nnedge.models.dynamic.model import ProcessModel

__all__ = ["ProcessModel", "identify"]

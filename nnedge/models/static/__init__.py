"""Models of part-by-part processes. `fit.py` is the way in."""

from nnedge.models.static.fit import Fitted, fit_model
from nnedge.models.static.model import StaticModel, inputs_of
from nnedge.models.static.region import Region

__all__ = ["Fitted", "Region", "StaticModel", "fit_model", "inputs_of"]

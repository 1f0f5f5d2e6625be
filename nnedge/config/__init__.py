"""plant.toml: one file describes one loop."""

from nnedge.config.file import parse_plant, read_plant
from nnedge.config.plant import Plant
from nnedge.config.tags import Controlled, Disturbance, Manipulated, Tag

__all__ = ["Controlled", "Disturbance", "Manipulated", "Plant", "Tag", "parse_plant", "read_plant"]

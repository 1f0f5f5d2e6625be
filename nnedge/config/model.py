"""The table [model]."""

from typing import Literal

from nnedge.config.section import Count, Section


class Model(Section):
    network: Literal["mlp", "rbf", "elman"] = "mlp"
    hidden: tuple[Count, ...] | None = None
    precision: Literal["float", "fixed"] = "float"

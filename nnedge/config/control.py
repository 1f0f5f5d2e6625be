"""The table [control]."""

from typing import Literal

from nnedge.config.section import Section


class Control(Section):
    law: Literal["predictive", "inverse", "pid", "neuron"] = "predictive"
    learning: bool = True

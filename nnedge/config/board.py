"""The table [board]."""

from typing import Annotated

from pydantic import Field

from nnedge.config.section import Number, Section

Seconds = Annotated[Number, Field(ge=0.01, le=86400)]


class Board(Section):
    deadline: Seconds | None = None  # without a write to the outputs, before they go safe
    relay_period: Seconds = 10.0  # one on-and-off cycle of a relay
    standalone: bool = False  # the board holds the model, and controls with no host

"""The whole of plant.toml, and the checks that span its tables."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from nnedge.config.board import Board
from nnedge.config.control import Control
from nnedge.config.history import History
from nnedge.config.io import Io
from nnedge.config.model import Model
from nnedge.config.section import Number, Section
from nnedge.config.tags import Controlled, Disturbance, Manipulated, Tag
from nnedge.errors import nearest

MAX_TAGS = 256


class Process(Section):
    kind: Literal["static", "dynamic"]
    period: Annotated[Number, Field(ge=1e-4)]


class Plant(Section):
    process: Process
    controlled: Annotated[dict[str, Controlled], Field(min_length=1, max_length=MAX_TAGS)]
    manipulated: Annotated[dict[str, Manipulated], Field(min_length=1, max_length=MAX_TAGS)]
    disturbances: Annotated[dict[str, Disturbance], Field(max_length=MAX_TAGS)] = Field(default_factory=dict)
    control: Control = Field(default_factory=Control)
    model: Model = Field(default_factory=Model)
    history: History = Field(default_factory=History)
    io: Io | None = None
    board: Board = Field(default_factory=Board)

    @property
    def tags(self) -> dict[str, Tag]:
        return {**self.controlled, **self.manipulated, **self.disturbances}

    @property
    def setpoints(self) -> NDArray[np.float64]:
        return np.array([tag.setpoint for tag in self.controlled.values()])

    @property
    def max_steps(self) -> NDArray[np.float64]:
        return np.array([tag.max_step or np.inf for tag in self.manipulated.values()])

    @staticmethod
    def ranges(tags: Iterable[Tag]) -> NDArray[np.float64]:
        """A row of low ends and a row of high ends."""
        return np.array([tag.range for tag in tags], dtype=np.float64).reshape(-1, 2).T.copy()

    @model_validator(mode="after")
    def _names_are_clear(self) -> Self:
        names = [*self.controlled, *self.manipulated, *self.disturbances]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"the tag '{name}' has two roles; keep one of its tables")
            if not name.strip() or not name.isprintable():
                raise ValueError(f"{name!r} cannot name a tag; use visible characters")
        for name, tag in self.manipulated.items():
            for target in tag.gain_sign.keys() - self.controlled.keys():
                raise ValueError(
                    f"manipulated.{name}.gain_sign: '{target}' is not a controlled tag; "
                    f"did you mean '{nearest(target, self.controlled)}'?"
                )
        return self

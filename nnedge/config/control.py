"""The tables [control] and [control.pid.NAME]."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nnedge.config.section import Number, Positive, Section


class Gains(Section):
    """One PID loop, in standard form. Its table is named after the manipulated tag."""

    controls: str | None = None  # the controlled tag; not needed if there is only one
    gain: Number  # move per unit of error; negative if the reading falls when the move rises
    integral_time: Positive  # seconds, like the next
    derivative_time: Annotated[Number, Field(ge=0)] = 0.0
    setpoint_weight: Annotated[Number, Field(ge=0)] = 1.0

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if self.gain == 0:
            raise ValueError("gain cannot be 0: the loop would never move")
        return self


class Control(Section):
    law: Literal["predictive", "inverse", "pid", "neuron"] = "predictive"
    learning: bool = True
    speed: Annotated[Number, Field(ge=0.01, le=10)] = 1.0  # lower spares the actuators; higher is faster
    pid: dict[str, Gains] = Field(default_factory=dict)

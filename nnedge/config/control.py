"""The tables [control] and [control.pid.NAME]."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nnedge.config.section import Number, Positive, Section
from nnedge.config.tags import Manipulated
from nnedge.errors import nearest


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

    def check_tags(self, controlled: Collection[str], manipulated: Mapping[str, Manipulated]) -> None:
        """Raise ValueError unless the law and its gains suit these tags."""
        held = set()
        for name, loop in self.pid.items():
            if name not in manipulated:
                guess = nearest(name, manipulated)
                raise ValueError(f"control.pid: '{name}' is not a manipulated tag; did you mean '{guess}'?")
            if loop.controls is None and len(controlled) > 1:
                raise ValueError(f'control.pid.{name}: say which tag it holds, with controls = "NAME"')
            target = loop.controls or next(iter(controlled))
            if target not in controlled:
                raise ValueError(
                    f"control.pid.{name}.controls: '{target}' is not a controlled tag; "
                    f"did you mean '{nearest(target, controlled)}'?"
                )
            if target in held:
                raise ValueError(
                    f"control.pid.{name}: another loop already holds '{target}'; they would fight"
                )
            held.add(target)
            if loop.gain * manipulated[name].gain_sign.get(target, 0) < 0:
                raise ValueError(
                    f"control.pid.{name}.gain: its sign contradicts manipulated.{name}.gain_sign"
                )
        if self.law == "neuron":
            if len(controlled) > 1 or len(manipulated) > 1:
                raise ValueError(
                    'control.law: "neuron" runs one controlled and one manipulated tag; use "pid"'
                )
            ((name, move),), (target,) = manipulated.items(), controlled
            if not move.gain_sign and not self.pid:
                raise ValueError(
                    f'control.law: "neuron" needs the gain\'s sign: under [manipulated.{name}], '
                    f'add gain_sign = {{ "{target}" = 1 }} if it rises with the move, or -1 if it falls'
                )

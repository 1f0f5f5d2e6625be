"""The tables [controlled.NAME], [manipulated.NAME], [disturbances.NAME] and [observed.NAME]."""

from math import inf, nan
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from nnedge.config.section import Bounds, Count, Number, OpenBounds, Positive, Section


class Tag(Section):
    range: Bounds
    unit: str = ""
    column: str | Count | None = None  # a heading, or a place counted from 1
    interpolate: bool = False
    device: str | None = None  # its name in [devices]; by default, that of [io]
    address: str | None = None
    scale: Number = 1.0
    offset: Number = 0.0

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    @property
    def slack(self) -> float:
        """How far a value at a limit may read past it: as a 32-bit float, or as counts of a rounded scale."""
        return max(2e-7 * max(map(abs, self.range)), 5e-5 * self.span if self.scale != 1 else 0)

    def within(self, value: float, bounds: tuple[float, float]) -> float:
        """The value, moved to the limit that it passes by mere rounding; NaN if it is further out."""
        low, high = bounds
        if low <= value <= high:
            return value
        return min(max(value, low), high) if low - self.slack <= value <= high + self.slack else nan

    @model_validator(mode="after")
    def _scale_is_usable(self) -> Self:
        if self.scale == 0:
            raise ValueError("scale cannot be 0: the engineering value is raw × scale + offset")
        return self


class Disturbance(Tag):
    trip: Bounds | None = None


class Observed(Disturbance):
    required: StrictBool = True


class Sampled(Section):
    """In seconds."""

    delay: Annotated[Number, Field(ge=0)] = 0.0  # from the moment that a result describes until it arrives
    max_age: Positive  # from then until the sensor counts as failed


class Controlled(Disturbance):
    setpoint: Number | None = None
    limits: OpenBounds | None = None
    priority: Count = 1  # higher numbers give way first
    required: StrictBool = True  # false if the other tags carry on when its sensor fails
    tolerance: Positive | None = None
    deviation: Positive | None = None  # trips this far from a setpoint that it had reached
    sampled: Sampled | None = None  # it is known by a laboratory's or an analyser's results
    setpoint_address: str | None = None
    setpoint_range: Bounds | None = None
    setpoint_column: str | Count | None = None

    @property
    def setpoint_limits(self) -> tuple[float, float]:
        """Where any setpoint must lie, whoever gives it."""
        bounds = [b for b in (self.range, self.trip, self.limits, self.setpoint_range) if b]
        return max(low for low, _ in bounds), min(high for _, high in bounds)

    @property
    def typed(self) -> bool:
        """Its results come from an operator alone."""
        return bool(self.sampled) and self.address is None

    @model_validator(mode="after")
    def _limits_can_be_kept(self) -> Self:
        if not self.limits:
            return self
        if self.limits == (-inf, inf):
            raise ValueError("limits = [-inf, inf] limits nothing; give one end a number")
        for key in ("range", "trip"):
            if (bounds := getattr(self, key)) and not (
                self.limits[0] < bounds[1] and bounds[0] < self.limits[1]
            ):
                raise ValueError(f"no value is within both limits and {key}; change one")
        for end in self.limits:
            if abs(end) < inf:  # a reading beyond its range is a failed sensor, so no such limit is ever met
                _require_within("limits", end, "range", self.range)
        return self

    @model_validator(mode="after")
    def _setpoint_is_allowed(self) -> Self:
        if self.setpoint is None:
            if not self.limits:
                raise ValueError("it has no goal: add setpoint = VALUE, limits = [low, high], or both")
            for key in ("deviation", "setpoint_address", "setpoint_range", "setpoint_column"):
                if getattr(self, key):
                    raise ValueError(f"{key} needs a setpoint: add one, or remove {key}")
            return self
        for key in ("range", "trip", "limits", "setpoint_range"):
            if bounds := getattr(self, key):
                _require_within("setpoint", self.setpoint, key, bounds)
        if self.setpoint_address and not self.setpoint_range:
            raise ValueError("a setpoint from the PLC needs bounds: add setpoint_range = [low, high]")
        return self


class OnOff(Section):
    """In seconds."""

    cycle: Positive
    min_on: Annotated[Number, Field(ge=0)] = 0.0
    min_off: Annotated[Number, Field(ge=0)] = 0.0


class Manipulated(Tag):
    safe: Number | Literal["hold"]
    max_step: Positive | None = None
    deadband: Positive | None = None
    resolution: Positive | None = None  # its smallest step; by default, one count of its address
    readback: str | None = None
    on_off: OnOff | None = None  # the move is a duty, from off at the range's low end, and the address a bit
    gain_sign: dict[str, Literal[-1, 1]] = {}  # noqa: RUF012  (pydantic copies it)
    cost: Number | None = None  # per unit and hour; negative if more is better
    target: Number | None = None  # where it rests, as far as the goals allow
    enable: str | None = None  # the address of a flag that is false while this one is in manual
    opposes: str | None = None  # the actuator that is never open together with this one
    test_move: Positive | None = None  # the largest move that may be added while the model is in doubt

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        if self.safe != "hold":
            _require_within("safe", self.safe, "range", self.range)
        if self.on_off and self.safe not in (*self.range, "hold"):
            raise ValueError("safe must be an end of the range, since a stopped on_off actuator is off or on")
        if self.target is not None:
            _require_within("target", self.target, "range", self.range)
            if self.cost is not None:
                raise ValueError("cost and target both say where it should rest; keep one")
        if self.deadband and self.deadband >= (self.max_step or self.span):
            raise ValueError("deadband must be below max_step and the range, or the actuator never moves")
        return self


def _require_within(key: str, value: float, bounds_key: str, bounds: tuple[float, float]) -> None:
    low, high = bounds
    if not low <= value <= high:
        raise ValueError(f"{key} = {value:g} is outside {bounds_key} = [{low:g}, {high:g}]; change one")

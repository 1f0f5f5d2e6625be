"""What the layers hand to each other. Values are in engineering units, in the tag order of plant.toml."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from math import isfinite
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]
Progress = Callable[[float], None]  # told the share of the work that is done, from 0 to 1


@dataclass(frozen=True)
class Recording:
    """A history: one row per part, or per control period.

    A static row is a part's conditions, move and result. A dynamic row holds the readings at one
    time and the move applied from then to the next row. NaN, in `controlled` alone, is a missing reading.
    """

    controlled: Array  # (rows, tags), like the next two
    manipulated: Array
    disturbances: Array
    starts: tuple[int, ...] = (0,)  # the first row of each unbroken stretch
    setpoints: Array | None = None  # where the history has them

    def __len__(self) -> int:
        return len(self.controlled)

    @property
    def stretches(self) -> list[slice]:
        return [slice(*ends) for ends in zip(self.starts, (*self.starts[1:], len(self)), strict=True)]


def finite(values: Array) -> bool:
    return isfinite(sum(values.tolist()))  # several times quicker than NumPy on a few values


def filled(values: Array, others: ArrayLike) -> Array:
    """With the others in place of those that are NaN."""
    return np.where(np.isnan(values), others, values)


def clipped(values: Array, low: Array, high: Array) -> Array:
    within: Array = np.minimum(np.maximum(values, low), high)  # quicker than `np.clip` on a few values
    return within


def lagged(values: list[float], toward: list[float], share: float) -> list[float]:
    """The values, each moved in place by this share of its way, but no further than the end."""
    share = share if share < 1.0 else 1.0
    for i, goal in enumerate(toward):
        values[i] += share * (goal - values[i])
    return values


def stretch_starts(numbers: ArrayLike) -> tuple[int, ...]:
    """`Recording.starts` for samples with these numbers."""
    return (0, *(np.flatnonzero(np.diff(numbers) != 1) + 1).tolist())


@dataclass(slots=True)
class Sample:
    """One finished row of a history, made of good readings and the move that was really applied."""

    number: int  # counts parts or periods; a jump tells how many were missed
    controlled: Array
    manipulated: Array
    disturbances: Array
    setpoints: Array
    ours: bool = True  # false if the plant's own controller, or a person, chose the move
    learnable: bool = True  # false while learning is off: it may give feedback, but is never learnt


@dataclass(slots=True)
class Situation:
    """What a law knows when it must choose a move."""

    number: int  # the row that this move will be part of
    controlled: Array  # dynamic: the present reading, or NaN. A static law learns results from samples alone
    disturbances: Array  # dynamic: NaN where there is no good reading
    applied: Array  # the move that stands, from which the next one starts
    setpoints: Array  # NaN for a tag that has only limits
    position: Array | None = None  # where a readback shows the actuators, which may still be on their way
    transfer: bool = False  # the law takes over from someone else with this move
    detuning: float = 0.0  # how far the guard has had to calm the law; see DynamicEngine
    latency: int = 0  # whole periods between the last reading and the writing of its move
    preview: Array | None = None  # (periods, CVs): the setpoints from the next period on. The last stands
    held: Flags | None = None  # the MVs that are out of service, if any is. `applied` is where they stand
    doubt: Array | None = None  # if a CV is only estimated: each one's standard deviation, or zero
    ours: bool = True  # the law chose the move that stands

    def errors(self) -> Array:
        """The setpoints less the readings, or 0 where either is missing."""
        errors = self.setpoints - self.controlled
        return errors if finite(errors) else np.nan_to_num(errors)

    def copy(self) -> "Situation":
        """It shares the arrays, so assign to its fields. `dataclasses.replace` takes four times as long."""
        return Situation(*_SITUATION_FIELDS(self))


_SITUATION_FIELDS = attrgetter(*(field.name for field in fields(Situation)))


class Result(NamedTuple):
    """From a laboratory or an analyser."""

    row: int  # the one that it describes
    value: float


@dataclass(frozen=True, slots=True)
class Reading:
    """One scan of the plant, scaled but not yet checked."""

    controlled: Array
    manipulated: Array  # the readback, or else the written address
    disturbances: Array
    setpoints: Array  # NaN where the PLC gives none
    advance: int | None = None  # how far the trigger moved since the last scan; none without a trigger
    unanswered: bool = False  # `ack` differs from the trigger
    result_age: int = 1  # how many parts ago the part was that the results belong to
    enabled: bool = True
    alive: float | None = None
    tripped: str | None = None  # why the device has gone safe by itself, told once
    running: bool = True  # false while `process.running` says that the plant is stopped
    resolution: Array | None = None  # one count of each actuator's address, or 0 where it is a float
    held: Flags | None = None  # the actuators whose own `enable` is false, if any is
    delivered: Array | None = None  # each on/off actuator's mean over the last period; NaN for the others


# A jump is suspect until a second reading settles it. A result that is not due at this step is absent.
Status = Literal["good", "suspect", "bad", "absent"]


@dataclass(slots=True)
class Frame:
    """One step's readings, once they have been validated. A value that is not good is NaN."""

    cvs: Array
    dvs: Array
    status: list[Status]  # of the CVs and then the DVs, like the next
    good_at: list[float]  # when each was last good, in seconds
    problems: dict[str, str]  # why each bad tag is bad
    confirmed: dict[int, float]  # the last step's suspects that proved true, by their place in `status`


@dataclass(slots=True)
class Mvs:
    """What is known of the manipulated variables at one step."""

    present: Array  # the move that stands, from which the next one starts
    position: Array  # where they are seen to be, or NaN
    command: Array  # what they were last told, or NaN
    ours: bool  # the law chose the last move
    problems: dict[str, str]  # why each position that a move needs is unknown
    resolution: Array | None = None
    latency: int = 0
    held: Flags | None = None  # those that are out of service, if any is
    delivered: Array | None = None  # as in `Reading`


@dataclass(frozen=True, slots=True)
class Orders:
    """What to write after one scan."""

    moves: Array | None = None  # NaN leaves an actuator alone
    window: tuple[Array, Array] | None = None  # what rounding must stay within; none for the safe values
    ack: bool = False
    heartbeat: bool = False


@dataclass(frozen=True, slots=True)
class Event:
    kind: str  # a stable name, such as "weight-switch"
    message: str  # plain words, for an operator
    level: Literal["info", "warning", "alarm"] = "info"


@dataclass(slots=True)
class Target:
    """The best operating point that the goals allow. All but `moves` are per CV."""

    moves: Array
    results: Array
    zone: Array  # a low and a high row: the limits and trips, less their margins
    binds: Flags  # it rests on an edge of its zone, which holds the unit back
    yields: Flags  # it cannot be kept in its zone
    short: Flags  # it cannot be kept at its setpoint
    lost: Flags | None = None  # a row for limits and one for setpoints: those clearly missed, if any is


@dataclass(slots=True)
class Decision:
    moves: Array
    forecast: Array | None = None  # (steps ahead, controlled); one row for a static process
    reachable: bool = True  # false if no move within the limits meets the setpoints
    familiar: bool = True  # false outside the region that the model has seen
    fallback: bool = False  # the PID chose the move, because the model could not
    events: tuple[Event, ...] = ()
    trip: str | None = None  # why a guard has stopped control; it lasts until a reset
    steady: Array | None = None  # where the moves would come to rest; dynamic processes only
    weights: int = 0  # counts the weight switches that the law has taken up
    target: Target | None = None  # where there are goals beyond setpoints, or an MV is out of service
    estimates: Array | None = None  # the CVs that a model's law went by: each reading, or else its estimate


@dataclass(frozen=True)
class Path:
    """How one input acts on one controlled tag, at the middle of the recording."""

    source: str
    target: str
    gain: float  # target units per source unit; per second too, if integrating
    time_constant: float | None = None  # seconds; dynamic processes only
    dead_time: float | None = None
    integrating: bool = False
    # Each holds the true value nine times in ten. A model of the first release has none.
    gain_interval: tuple[float, float] | None = None
    time_constant_interval: tuple[float, float] | None = None
    dead_time_interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Training:
    """What a fit found, and how well it predicts rows that it was not fitted on."""

    model: str  # such as "6-8-1 network with a linear path"
    held_out: NDArray[np.intp]  # row numbers in the recording
    predicted: Array  # (held-out rows, controlled); running free, if dynamic
    error: Array  # root mean square over those rows, per controlled tag
    linear_error: Array  # the same for the best linear model
    paths: tuple[Path, ...]
    notes: tuple[str, ...] = ()  # what the engineer should know before trusting it
    # Static: how many rows after its part each controlled tag is logged. `held_out` counts by the parts.
    result_lags: tuple[int, ...] = ()

"""The figures of one controller's time in charge. They need no model, but for the dead time."""

from dataclasses import dataclass

import numpy as np

from nnedge.assess.oscillation import LONGEST, Swing, swing_of
from nnedge.assess.stiction import sticks
from nnedge.config import Plant
from nnedge.records import Array, Recording

AT_END = 0.005  # of an actuator's range
SATURATING = 0.05  # of the time: more than this gives a swing corners of its own
FEWEST_ROWS = 100  # of the tests for oscillation and minimum variance


@dataclass(frozen=True)
class Holding:
    """Of one CV. An error is the distance from the setpoint or, without one, beyond the limits."""

    mean_error: float  # absolute
    rms_error: float
    bias: float
    in_tolerance: float | None  # shares of the time, like the next
    within_limits: float | None
    swing_period: float | None  # seconds, or parts
    swing_amplitude: float | None
    harris_index: float | None  # the least mean square that feedback could reach, over the actual one


@dataclass(frozen=True)
class Working:
    """Of one MV."""

    travel: float  # per hour, or per part
    saturated: float  # the share of the time
    stiction: bool  # there are signs of it


@dataclass(frozen=True)
class Performance:
    rows: int
    controlled: dict[str, Holding]
    manipulated: dict[str, Working]


def errors_of(plant: Plant, recording: Recording) -> Array:
    """NaN where a reading is missing."""
    return plant.misses(recording.controlled, setpoints_of(plant, recording))


def setpoints_of(plant: Plant, recording: Recording) -> Array:
    given = plant.setpoints if recording.setpoints is None else recording.setpoints
    return np.broadcast_to(given, recording.controlled.shape)


def performance_of(plant: Plant, recording: Recording, dead_times: Array) -> Performance:
    """`dead_times` are each CV's, in rows."""
    dynamic = plant.process.kind == "dynamic"
    errors, calm = errors_of(plant, recording), _calmest(plant, recording)
    row = plant.process.period if dynamic else 1
    low, high = plant.ranges(plant.manipulated.values())
    shares = (recording.manipulated - low) / (high - low)
    at_end, stuck = (shares < AT_END) | (shares > 1 - AT_END), np.zeros(len(low), bool)
    held = {}
    for i, (name, tag) in enumerate(plant.controlled.items()):
        read = ~np.isnan(errors[:, i])
        error, readings = errors[read, i], recording.controlled[read, i]
        steady = None if tag.setpoint is None or tag.sampled else _filled(errors[calm, i])
        swing = None if steady is None else swing_of(steady)
        if swing and steady is not None and dynamic:
            for j, moves in enumerate(recording.manipulated[calm].T):
                if at_end[calm, j].mean() < SATURATING and _swings_too(moves, swing):
                    stuck[j] |= sticks(moves, steady, swing.period)
        held[name] = Holding(
            float(np.abs(error).mean()),
            float(np.sqrt(np.mean(error**2))),
            float(error.mean()),
            float(np.mean(np.abs(error) <= tag.tolerance)) if tag.tolerance else None,
            float(np.mean(readings == readings.clip(*tag.limits))) if tag.limits else None,
            swing and swing.period * row,
            swing and swing.amplitude,
            None if steady is None else harris_index(steady, int(dead_times[i]) + 1),
        )
    steps = np.delete(np.diff(recording.manipulated, axis=0), np.array(recording.starts[1:], int) - 1, axis=0)
    travel = np.abs(steps).sum(axis=0) / max(len(steps), 1) * (3600 / row if dynamic else 1)
    on_off = np.array([bool(tag.on_off) for tag in plant.manipulated.values()])
    worked = map(Working, travel.tolist(), at_end.mean(axis=0).tolist(), (stuck & ~on_off).tolist())
    return Performance(len(recording), held, dict(zip(plant.manipulated, worked, strict=True)))


def harris_index(errors: Array, delay: int) -> float | None:
    """What the past could not foretell `delay` rows ahead, no feedback could have removed (Harris, 1989)."""
    errors = errors[-LONGEST:]
    lags = delay - 1 + np.unique(np.geomspace(1, 20 + 4 * delay, 24).round().astype(int))
    rows = np.arange(lags[-1], len(errors))
    if len(rows) < max(FEWEST_ROWS, 10 * delay) or not errors[rows].any():
        return None
    past = np.c_[errors[rows[:, None] - lags], np.ones(len(rows))]
    left = errors[rows] - past @ np.linalg.lstsq(past, errors[rows], rcond=None)[0]
    return float(min(left @ left / (len(rows) - past.shape[1]) / np.mean(errors[rows] ** 2), 1))


def _calmest(plant: Plant, recording: Recording) -> slice:
    """The longest unbroken run at one setpoint or, if that is short, the longest at all."""
    changes = np.diff(np.nan_to_num(setpoints_of(plant, recording)), axis=0).any(axis=1)
    for starts in np.union1d(recording.starts, np.flatnonzero(changes) + 1), np.array(recording.starts):
        lengths = np.diff(starts, append=len(recording))
        if lengths.max() >= max(5 * FEWEST_ROWS, len(recording) / 20):
            break
    return slice(first := int(starts[lengths.argmax()]), first + int(lengths.max()))


def _swings_too(moves: Array, swing: Swing) -> bool:
    own = swing_of(moves)
    return own is not None and abs(own.period / swing.period - 1) < 0.2


def _filled(values: Array) -> Array | None:
    read = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), read, values[read]) if len(read) >= FEWEST_ROWS else None

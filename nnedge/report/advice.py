"""What to record, so that the next model is better: which actuator, how far, and for how long."""

from collections.abc import Iterator

import numpy as np

from nnedge.config import Plant
from nnedge.quantities import duration, number
from nnedge.records import Array, Path, Recording, Training
from nnedge.report.loops import Loop

AIM = 0.15  # the half-width of a gain's interval, over the gain, that a new recording should reach
WIDER = 1.5  # times the travel that was recorded
LEAST_TRAVEL = 0.1  # of an actuator's range
STEPS = 8, 60  # the fewest and the most that are asked for
PARTS = 100, 2000


def looseness(plant: Plant, recording: Recording, training: Training) -> dict[Path, float]:
    """Per path, half its gain's interval over the strongest actuator's, both counted as effects on the CV."""
    inputs = np.hstack([recording.manipulated, recording.disturbances])
    spans = dict(zip([*plant.manipulated, *plant.disturbances], np.ptp(inputs, axis=0), strict=True))
    strongest = dict.fromkeys(plant.controlled, 1e-300)
    for path in training.paths:
        if path.source in plant.manipulated:
            strongest[path.target] = max(strongest[path.target], abs(path.gain) * spans[path.source])
    return {
        path: np.ptp(path.gain_interval) / 2 * spans[path.source] / strongest[path.target]
        for path in training.paths
        if path.gain_interval
    }


def is_sure(path: Path) -> bool:
    return bool(path.gain and path.gain_interval and path.gain_interval[0] * path.gain_interval[1] > 0)


def steering_paths(plant: Plant, training: Training) -> list[Path]:
    return [path for path in training.paths if path.source in plant.manipulated and is_sure(path)]


def what_to_record(
    plant: Plant, recording: Recording, training: Training, loop: Loop | None
) -> Iterator[str]:
    """For each actuator whose effect is loose or unseen where it is needed, or else for the loosest."""
    loose, rows, period = looseness(plant, recording, training), len(recording), plant.process.period
    sure = steering_paths(plant, training)
    widths, asked = {}, {}
    for index, (name, tag) in enumerate(plant.manipulated.items()):
        own, moves = [path for path in sure if path.source == name], recording.manipulated[:, index]
        widths[name] = max((w for path, w in loose.items() if path.source == name), default=1) if own else 1
        needed = np.median(loop.runs[0].moves[-10:, index]) if loop else moves.mean()
        low, high = _travel(moves, needed, tag.range)
        # An interval narrows as the moves grow, and with the root of their number.
        enough = rows * (widths[name] / AIM * np.ptp(moves) / (high - low)) ** 2
        between = f"between {number(low, 3)} and {number(high, 3)}{f' {tag.unit}'.rstrip()}"
        if plant.process.kind == "static":
            asked[name] = (
                f"Record {int(np.clip(enough, *PARTS)):,} parts with {name} set at random {between}."
            )
        else:
            answers = ((path.dead_time or 0) + 3 * (path.time_constant or 0) for path in own or sure)
            hold = max([*answers, 10 * period])
            steps = int(np.clip(enough * period / hold, *STEPS))
            asked[name] = (
                f"Record {steps} steps of {name} {between}, each held for {duration(hold)}: "
                f"{duration(steps * hold)} in all."
            )
        if not moves.min() <= needed <= moves.max():
            widths[name] = max(widths[name], 2 * AIM)
    worst = max(widths.values())
    yield from (asked[name] for name, width in widths.items() if width > AIM or width == worst)
    for name in plant.disturbances:
        if any(path.source == name and width > 2 * AIM for path, width in loose.items()):
            yield f"Let the recording span several changes of {name}."


def _travel(moves: Array, needed: float, bounds: tuple[float, float]) -> tuple[float, float]:
    """Somewhat wider than what was recorded, and over the move that the setpoints need."""
    low, high = min(moves.min(), needed), max(moves.max(), needed)
    half = max(WIDER * np.ptp(moves), high - low, LEAST_TRAVEL * (bounds[1] - bounds[0])) / 2
    return max((low + high) / 2 - half, bounds[0]), min((low + high) / 2 + half, bounds[1])

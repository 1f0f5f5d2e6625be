"""Whether to trust a model, in plain words: by what it predicts, how sure it is, and how it would control."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from nnedge.config import Plant
from nnedge.history.read import History
from nnedge.models import glitches
from nnedge.quantities import number
from nnedge.records import Array, Training
from nnedge.report.advice import looseness, steering_paths, what_to_record
from nnedge.report.loops import Loop

# The held-out error, over how much the tag varies in the history.
GOOD, POOR, USELESS = 0.35, 0.7, 0.95
GAIN_MARGIN = 2  # feedback copes with changes that come out up to this many times larger or smaller
LOOSE = 0.3  # half a gain's interval, over the strongest actuator's
FEW_ROWS = 30
# Of the way from cold to the setpoint, or of the span that a CV covered if that is more.
SETTLED, OVERSHOOT, SWINGING = 0.05, 0.25, 0.25
FAILING = 0.25  # the share of the plausible plants on which the law may not swing or run away


class Weight(IntEnum):
    FINDING = 0
    DOUBT = 1
    DISTRUST = 2


Reasons = Iterator[tuple[Weight, str]]


@dataclass(frozen=True)
class Verdict:
    findings: list[str]
    doubts: list[str]
    notes: tuple[str, ...]  # from the fit
    trusted: bool  # false if the model should not control the plant
    advice: tuple[str, ...] = ()  # what to record, unless the model is good

    @property
    def headline(self) -> str:
        if not self.trusted:
            return "Do not use this model in auto. Record what is asked for below, and train again."
        if self.doubts:
            return "Usable, with care. Weigh the doubts below, and watch it in shadow mode first."
        return "A good model. Watch it in shadow mode, then try auto."

    @property
    def reasons(self) -> list[str]:
        return [*self.doubts, *self.advice, *self.findings, *self.notes]


def judge(plant: Plant, history: History, training: Training, loop: Loop | None) -> Verdict:
    seen = [glitches.seen(column) for column in history.recording.controlled.T]
    reasons = [
        *_prediction(plant, history, training, seen),
        *_certainty(plant, history, training),
        *_control(plant, loop, seen),
    ]
    findings = [words for weight, words in reasons if weight == Weight.FINDING]
    doubts = [words for weight, words in sorted(reasons, key=lambda reason: -reason[0]) if weight]
    advice = tuple(what_to_record(plant, history.recording, training, loop)) if doubts else ()
    return Verdict(findings, doubts, training.notes, all(w < Weight.DISTRUST for w, _ in reasons), advice)


def _prediction(plant: Plant, history: History, training: Training, columns: list[Array]) -> Reasons:
    results = history.recording.controlled
    for index, ((name, tag), seen) in enumerate(zip(plant.controlled.items(), columns, strict=True)):
        error, unit = training.error[index], f" {tag.unit}".rstrip()
        share = error / seen.std() if np.ptp(seen) else np.inf
        quality = "well" if share <= GOOD else "only roughly" if share <= POOR else "poorly"
        yield (
            Weight(not share <= GOOD),
            (
                f"It predicts {name} {quality}: on held-out rows it is off by {number(error, 3)}{unit}, "
                f"where {name} itself varies by {number(seen.std(), 3)}{unit}."
            ),
        )
        if not share <= POOR:
            predicted, measured = training.predicted[:, index], results[training.held_out, index]
            tested = (seen.min() <= measured) & (measured <= seen.max()) & np.isfinite(predicted)
            yield _changes(plant, training, name, share, predicted[tested], measured[tested])
        if tag.tolerance and error > tag.tolerance and plant.process.kind == "static":
            yield (
                Weight.DOUBT,
                (
                    f"The held-out error of {name}, {number(error, 3)}{unit}, is more than its tolerance of "
                    f"{tag.tolerance:g}{unit}: expect parts outside it."
                ),
            )
        if tag.setpoint is not None and not seen.min() <= tag.setpoint <= seen.max():
            yield (
                Weight.DOUBT,
                (
                    f"The setpoint of {name}, {tag.setpoint:g}{unit}, is outside the {number(seen.min())} to "
                    f"{number(seen.max())}{unit} that the history covers."
                ),
            )
    if len(training.held_out) < FEW_ROWS:
        yield (
            Weight.DOUBT,
            f"Only {len(training.held_out)} rows could be held out, so the error is itself uncertain.",
        )
    if (lost := history.rows_left_out) > len(results) / 4:
        yield (
            Weight.DOUBT,
            f"{lost:,} rows were left out, beside {len(results):,} used; `nnedge inspect` says why.",
        )


def _changes(
    plant: Plant, training: Training, name: str, share: float, predicted: Array, measured: Array
) -> tuple[Weight, str]:
    """Noise and drift make the error large too, but then the predicted changes still come about."""
    steering = steering_paths(plant, training)
    paths = [path for path in steering if path.target == name]
    if steering and not paths:  # the law leaves it alone
        return Weight.DOUBT, f"Much of what moves {name} is not among the tags."
    if plant.process.kind == "dynamic" and paths and np.isfinite(share):
        # Feedback takes care of what is slower than the process.
        seconds = min((path.dead_time or 0) + (path.time_constant or 0) for path in paths)
        each_lasts = plant.process.period * len(training.held_out) / max(len(measured), 1)
        rows = int(np.clip(seconds / each_lasts, 2, max(len(measured) / 10, 2)))
        predicted, measured = (values[rows:] - values[:-rows] for values in (predicted, measured))
        share = float(np.std(measured - predicted) / np.std(measured))
    change = predicted - predicted.mean()
    came_true = change @ measured / (change @ change) if change.any() else 0.0
    if not share < USELESS:
        return Weight.DISTRUST, f"It predicts {name} no better than a constant does."
    if not 1 / GAIN_MARGIN <= came_true <= GAIN_MARGIN:
        return Weight.DISTRUST, f"The changes that it predicts in {name} do not come about as predicted."
    return Weight.DOUBT, f"Much of what moves {name} is noise, or is not among the tags."


def _certainty(plant: Plant, history: History, training: Training) -> Reasons:
    steering = steering_paths(plant, training)
    for name in plant.manipulated:
        if all(path.source != name for path in steering):
            yield Weight.DOUBT, f"{name} has no sure effect."
    for name in plant.controlled:
        if all(path.target != name for path in steering):
            yield Weight.DOUBT, f"No actuator has a sure effect on {name}, so it cannot be held."
    loose = looseness(plant, history.recording, training)
    for path in sorted((path for path in loose if loose[path] > LOOSE), key=lambda path: -loose[path])[:3]:
        low, high = (number(end, 3) for end in path.gain_interval or ())
        yield (
            Weight.DOUBT,
            f"The gain of {path.source} on {path.target} may be anything from {low} to {high}.",
        )


def _control(plant: Plant, loop: Loop | None, seen: list[Array]) -> Reasons:
    if loop is None:
        yield Weight.DOUBT, "The closed loop could not be simulated."
        return
    if loop.cut_off:
        yield Weight.DOUBT, "The process is too slow for its period to simulate: try a longer period."
        return
    if loop.others:
        yield from _plausible_plants(plant, loop, np.array([np.ptp(column) for column in seen]))
    if len(loop.runs) > 1 and not plant.goals:  # the baseline does not try to meet those
        spreads = np.array([column.std() for column in seen])
        ours, baseline = (float((loop.errors(plant, run) / spreads).sum()) for run in loop.runs)
        law, other = (run.law for run in loop.runs)
        yield (
            Weight(ours > 1.2 * baseline),
            (
                f"Simulated on this model, the {law} law's mean distance from the setpoint is "
                f"{ours / max(baseline, 1e-12):.0%} of the {other}'s."
            ),
        )


def _plausible_plants(plant: Plant, loop: Loop, spans: Array) -> Reasons:
    runs = (loop.runs[0], *loop.others)
    lost, short, over = np.mean(
        [_outcome(plant.misses(run.controlled[: loop.start_up], loop.setpoints[0]), spans) for run in runs],
        axis=0,
    )
    among = f"of {len(runs)} simulated plants that the history allows"
    for name, *shares in zip(plant.controlled, lost, short, over, strict=True):
        what = "swings or runs away", "does not reach its setpoint", "overshoots its setpoint by far"
        for share, words in zip(shares, what, strict=True):
            if share:
                weight = Weight.DISTRUST if words == what[0] and share > FAILING else Weight.DOUBT
                yield weight, f"From cold, {name} {words} on {round(share * len(runs))} {among}."
                break
    if not (lost.any() or short.any() or over.any()):
        yield Weight.FINDING, f"From cold, the law reaches the setpoints and settles on each {among}."


def _outcome(misses: Array, spans: Array) -> Array:
    """Per CV: whether it swings or runs away, ends short of its setpoint, and overshoots."""
    misses = np.nan_to_num(misses, nan=1e30)
    noise = 2 * np.median(np.abs(np.diff(misses, 2, axis=0)), axis=0)  # some three standard deviations
    way, scale = -np.sign(misses[0]), np.maximum(spans, np.abs(misses[0]))
    end = misses[-len(misses) // 4 :]
    # A swing goes there and back, and a runaway ends further off than it began, and is still going.
    back = np.minimum(
        (np.maximum.accumulate(end) - end).max(axis=0), (end - np.minimum.accumulate(end)).max(axis=0)
    )
    away = np.abs(end[-1]) - np.abs(end[0]) > SETTLED * scale + 2 * noise
    lost = (back > SWINGING * scale + 2 * noise) | (away & (np.abs(end[-1]) > scale))
    short = np.abs(end[len(end) // 2 :].mean(axis=0)) > SETTLED * scale
    return np.array([lost, short, (way * misses).max(axis=0) > OVERSHOOT * scale + noise])

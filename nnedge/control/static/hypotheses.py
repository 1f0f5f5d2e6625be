"""Bayesian change-point detection: hypotheses of why the newest samples miss the model, and which to test.

A hypothesis is a few sudden changes and a slow drift. The best has the least misfit plus penalty, where a
penalty is minus the logarithm of a prior probability. Rows count from the oldest sample in the learner's
window, and sizes are standard deviations, in tolerances.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from nnedge.archive import State
from nnedge.control.static.causes import IN_PLANT, Cause
from nnedge.records import Array

CHANGE_SIZES = (0.5, 2.0, 8.0, 32.0, 128.0, 512.0)
RAMP_SIZES = (0.5, 2.0, 8.0)  # per part
DRIFT_SIZES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # per part
QUICK_LOAD = 0.1  # per part
INFLATIONS = (6.0, 50.0, 500.0)

PENALTIES = {
    Cause.RAMP: 9.0,
    Cause.NOISE: 12.0,
    Cause.OUTLIER: 4.0,
    Cause.OFFSET: 9.0,
    Cause.EFFECT: 10.5,
    Cause.ZERO: 10.5,
    Cause.WEAR: 11.0,
    Cause.SLOPES: 11.0,
    Cause.SHAPE: 17.0,  # a last resort, as it forgets what the history showed
}
INFLATION_PENALTY = 5.0
DRIFT_STARTS = 5.0
DRIFT_GOES_ON = 0.2  # breaks the tie, so that a drift which explains nothing ends
DRIFT_SHRINKS, DRIFT_ALTERS = 3.0, 1.5  # hysteresis: one window says little about a drift's size and cause
DRIFT_LINGERS = 80  # parts before it may shrink by one size: in one window it often looks like noise

SUSPECT = 3.3  # standard deviations of an innovation, past which its row is tested for a change
AFTERMATH = 16  # parts after a change in which the learner does not rest, so that the network is up to date


class Change(NamedTuple):
    """From this row on, things are different. An outlier is this row alone."""

    row: int
    cause: Cause
    size: float


class Drift(NamedTuple):
    """A random walk and, with `trend`, a steady ramp of a like size."""

    cause: Cause = Cause.OFFSET
    size: float = 0.0
    trend: bool = False

    def penalty(self, before: "Drift", age: int) -> float:
        """`before` has stood for `age` parts."""
        if not before.size:
            return DRIFT_STARTS if self.size else 0.0
        least = before.size if age < DRIFT_LINGERS else before.size / 4
        shrinks = max(self.size, DRIFT_SIZES[0] / 2) < least
        turns = self.size > 0 and self.cause != before.cause
        grows = self.size > before.size
        return DRIFT_GOES_ON * (self.size > 0) + DRIFT_SHRINKS * shrinks + DRIFT_ALTERS * (turns + grows)


@dataclass(frozen=True)
class Hypothesis:
    changes: tuple[Change, ...] = ()  # in the order of their rows
    drift: Drift = field(default_factory=Drift)
    # Of the filter's covariance, for a model that was less sure all along. It frees the model where the
    # samples have said little, as past the edge of the history, and keeps what they have shown.
    inflation: float = 1.0

    @property
    def jumps(self) -> list[Change]:
        """The changes that are in the plant, and not in its sensors."""
        return [change for change in self.changes if change.cause >= Cause.OFFSET]

    @property
    def ramps(self) -> list[Change]:
        return [change for change in self.changes if change.cause == Cause.RAMP]

    def has_quick_load(self) -> bool:
        return bool(self.ramps) or (self.drift.cause == Cause.OFFSET and self.drift.size >= QUICK_LOAD)

    def penalty(self) -> float:
        of_changes = sum(PENALTIES[change.cause] for change in self.changes)
        return of_changes + INFLATION_PENALTY * (self.inflation > 1)

    def plant_variances(self, rows: int) -> Array:
        """(rows, causes): the variance that each cause in the plant adds just before each row."""
        variances = np.zeros((rows, len(IN_PLANT)))
        variances[:, self.drift.cause] = self.drift.size**2
        for row, cause, size in self.jumps:
            variances[row, cause] += size**2
        return variances

    def sensor_variances(self, rows: int, outliers: bool = True) -> Array:
        """What each row's readings have beyond the usual noise."""
        variances = np.zeros(rows)
        for row, cause, size in self.changes:
            if cause == Cause.NOISE:
                variances[row:] += size**2
            elif cause == Cause.OUTLIER and outliers:
                variances[row] += size**2
        return variances

    def outliers(self, least_size: float = 0.0) -> list[int]:
        return [row for row, cause, size in self.changes if cause == Cause.OUTLIER and size > least_size]

    def is_calm(self, rows: int) -> bool:
        recent = any(change.row >= rows - AFTERMATH for change in self.changes)
        return self.drift.size <= DRIFT_SIZES[0] and not recent and not self.ramps

    def without_first(self, rows: int) -> Self:
        kept = tuple(change._replace(row=change.row - rows) for change in self.changes if change.row >= rows)
        # A ramp goes on after its start has left the window, until a test finds that it is not needed.
        if sizes := [ramp.size for ramp in self.ramps if ramp.row <= rows]:
            others = (change for change in kept if change.row or change.cause != Cause.RAMP)
            kept = Change(0, Cause.RAMP, max(sizes)), *others
        return replace(self, changes=kept, inflation=1.0)

    def state(self) -> State:
        changes = np.reshape(self.changes, (-1, 3))
        return {"changes": changes, "drift": np.array(self.drift), "inflation": self.inflation}

    @classmethod
    def from_state(cls, state: State) -> Self:
        changes = [
            Change(int(row), Cause(int(cause)), size) for row, cause, size in state["changes"].tolist()
        ]
        cause, size, trend = state["drift"].tolist()
        return cls(tuple(changes), Drift(Cause(int(cause)), size, bool(trend)), state["inflation"])


def suspect_rows(held: Hypothesis, innovations: Array) -> list[int]:
    """Where a better hypothesis may differ from the one held. `innovations` are in standard deviations."""
    rows = len(innovations)
    counts = np.arange(rows, 0, -1)[:, None]
    # Three tests of each row: of it alone, and of the mean and the variance from it on.
    alone = np.abs(innovations).max(axis=1)
    shifted = (np.abs(innovations[::-1].cumsum(axis=0)[::-1]) / np.sqrt(counts)).max(axis=1)
    scattered = ((innovations**2 - 1)[::-1].cumsum(axis=0)[::-1] / np.sqrt(8 * counts)).max(axis=1)
    suspects = {int(test.argmax()) for test in (alone, shifted, scattered) if test.max() > SUSPECT}
    first_alone = np.flatnonzero(alone > SUSPECT)[:1].tolist()
    # Recent outliers may be the start of a change, and the last change may have been given the wrong cause.
    outliers = [row for row in held.outliers() if row >= rows - 8]
    lasting = [change.row for change in held.changes if change.cause != Cause.OUTLIER]
    # The first outlier may be where the noise grew, and the first ramp may be over.
    firsts = *held.outliers()[:1], *(ramp.row for ramp in held.ramps[:1])
    return sorted(suspects | {*firsts, *first_alone, *outliers[:1], *outliers[-2:], *lasting[-1:]})


def other_changes(held: Hypothesis, row: int, errors: Array) -> Iterator[tuple[Cause, Hypothesis]]:
    """Hypotheses that differ at one row, with or without what came after, each with the jump that it tries.

    Those that try no jump are classed with OFFSET, as they are linear too.
    """
    before = tuple(change for change in held.changes if change.row < row)
    after = tuple(change for change in held.changes if change.row > row)
    # After an earlier change, an error of nil may be a large step.
    largest = float(np.abs([errors[row:], errors[row:] - errors[max(row - 1, 0)]]).max())
    sizes = [size for size in CHANGE_SIZES if largest / 32 < size < 8 * largest] or [CHANGE_SIZES[-1]]
    if row < len(errors) - 3:
        scatter = float(np.sqrt((np.diff(errors[row:], axis=0) ** 2).mean() / 2))
        yield Cause.OFFSET, Hypothesis((*before, Change(row, Cause.NOISE, scatter)))
    outlier = Change(row, Cause.OUTLIER, 2 * largest + 1)
    for rest in dict.fromkeys([after, ()]):
        yield Cause.OFFSET, replace(held, changes=before + rest)
        yield Cause.OFFSET, replace(held, changes=(*before, outlier, *rest))
        if row < len(errors) - 1:  # one result alone never shows a jump: it may be an outlier
            for size in RAMP_SIZES:
                yield Cause.OFFSET, replace(held, changes=(*before, Change(row, Cause.RAMP, size), *rest))
            for cause in IN_PLANT:
                for size in sizes:
                    yield cause, replace(held, changes=(*before, Change(row, cause, size), *rest))


def other_drifts(held: Hypothesis) -> Iterator[Hypothesis]:
    """Hypotheses with another drift or inflation, which may also take the place of the small changes."""
    large = tuple(change for change in held.changes if change.size > 8)
    for changes in dict.fromkeys([held.changes, large]):
        yield Hypothesis(changes, inflation=held.inflation)
        yield from (Hypothesis(changes, held.drift, inflation) for inflation in INFLATIONS)
        # Actuators wear slowly. In closed loop the moves mirror a quick load, which must not pass for wear.
        for cause, sizes in (Cause.OFFSET, DRIFT_SIZES), (Cause.EFFECT, DRIFT_SIZES[:3]):
            for size in sizes:
                for trend in (False, True):
                    yield Hypothesis(changes, Drift(cause, size, trend), held.inflation)

"""Why do the newest samples miss the model: noise, a wild result, or a change in the plant, and which?

A story is one answer. Stories are compared by how well they fit, plus a price for each thing they assume.
Rows count from the oldest sample in the learner's window, and sizes are in tolerances.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from nnedge.archive import State
from nnedge.models.static import StaticModel
from nnedge.networks.rbf import RBF
from nnedge.records import Array


class Kind(IntEnum):
    """The numbers are stored: never change them."""

    NOISY = -2  # the sensors grew noisy, and the plant is as it was
    WILD = -1  # one result is wrong, and the plant is as it was
    OFFSET = 0  # the results moved
    EFFECT = 1  # actuators grew weaker or stronger
    ZERO = 2  # actuators' zeros moved
    WEAR = 3  # an offset and effects at once
    SLOPES = 4  # any of those, or a condition's zero, or any input's slope
    SHAPE = 5  # any of those, or the curves


# How each kind of change, from OFFSET on, is shared among the parts of the model.
_SHARES = np.array(
    [  # hidden units, linear path, bias, effects, conditions' zeros, actuators' zeros
        [0.0, 0.0, 1.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 1.0],
        [0.0, 0.0, 0.5, 0.5, 0.0, 0.0],
        [0.0, 0.3, 0.3, 0.2, 0.1, 0.1],
        [0.3, 0.2, 0.2, 0.1, 0.1, 0.1],
    ]
)
CHANGES = [kind for kind in Kind if kind >= Kind.OFFSET]
JUMPS = (0.5, 2.0, 8.0, 32.0, 128.0, 512.0)
WANDERS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # per part

# Prices are minus the logarithm of a prior probability.
PRICES = {
    Kind.NOISY: 12.0,
    Kind.WILD: 4.0,
    Kind.OFFSET: 9.0,
    Kind.EFFECT: 10.5,
    Kind.ZERO: 10.5,
    Kind.WEAR: 11.0,
    Kind.SLOPES: 11.0,
    Kind.SHAPE: 11.0,
}
FAR_OFFSET, FAR_OFFSET_PRICE = 100.0, 3.0  # a jump this large is more often an actuator's doing
MISFIT_PRICE = 5.0  # of a change of shape at the first row, which says that the model was wrong all along
WANDER_STARTS, WANDER_TURNS, WANDER_GOES_ON = 5.0, 3.0, 0.2
WANDER_LINGERS = 80  # parts before it may shrink by one size: in one window it often looks like noise
HEDGE = 0.1  # of its variance goes to the other kind, as within one product the two look alike

SURPRISE = 3.3  # standard deviations
AFTERMATH = 16  # parts after a mark in which the learner does not rest


class Mark(NamedTuple):
    """From this row on the plant is different or, if the kind is WILD, this row alone."""

    row: int
    kind: Kind
    size: float

    def price(self) -> float:
        if (self.row, self.kind) == (0, Kind.SHAPE):
            return MISFIT_PRICE
        return PRICES[self.kind] + FAR_OFFSET_PRICE * (self.kind == Kind.OFFSET and self.size > FAR_OFFSET)


class Wander(NamedTuple):
    """A small random change before every part and, with `trend`, a steady one of a like size."""

    kind: Kind = Kind.OFFSET
    size: float = 0.0
    trend: bool = False

    def price(self, before: "Wander", age: int) -> float:
        """`before` has stood for `age` parts."""
        if not before.size:
            return WANDER_STARTS if self.size else 0.0
        least = before.size if age < WANDER_LINGERS else before.size / 4
        shrinks = max(self.size, WANDERS[0] / 2) < least
        turns = self.size > 0 and self.kind != before.kind
        return WANDER_GOES_ON * (self.size > 0) + WANDER_TURNS * (shrinks + turns)


@dataclass(frozen=True)
class Story:
    marks: tuple[Mark, ...] = ()  # in the order of their rows
    wander: Wander = field(default_factory=Wander)

    @property
    def changes(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind >= Kind.OFFSET]

    def price(self) -> float:
        return sum(mark.price() for mark in self.marks)

    def reopening(self, rows: int) -> Array:
        """(rows, kinds): the variance that each kind of change adds just before each row."""
        variances = np.zeros((rows, len(CHANGES)))
        variances[:, [Kind.OFFSET, Kind.EFFECT]] = HEDGE * self.wander.size**2
        variances[:, self.wander.kind] = self.wander.size**2
        for row, kind, size in self.changes:
            variances[row, kind] += size**2
        return variances

    def wildness(self, rows: int) -> Array:
        """The variance of each row that is wild."""
        variances = np.zeros(rows)
        for row, kind, size in self.marks:
            variances[row] = size**2 if kind == Kind.WILD else 0
        return variances

    def new_noise(self, rows: int) -> Array:
        """The variance that the sensors have gained by each row."""
        variances = np.zeros(rows)
        for row, kind, size in self.marks:
            variances[row:] += size**2 * (kind == Kind.NOISY)
        return variances

    def is_calm(self, rows: int) -> bool:
        return self.wander.size < 0.02 and all(mark.row < rows - AFTERMATH for mark in self.marks)

    def without_first(self, rows: int) -> Self:
        return replace(self, marks=tuple(m._replace(row=m.row - rows) for m in self.marks if m.row >= rows))

    def state(self) -> State:
        return {"marks": np.reshape(self.marks, (-1, 3)), "wander": np.array(self.wander)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        marks = tuple(Mark(int(row), Kind(int(kind)), size) for row, kind, size in state["marks"].tolist())
        kind, size, trend = state["wander"].tolist()
        return cls(marks, Wander(Kind(int(kind)), size, bool(trend)))


def kinds_of_change(model: StaticModel, tolerances: Array, typical: Array) -> Array:
    """(kinds, parameters): variances that move each result of typical rows by about one tolerance."""
    inputs, results, moves = model.network.inputs, len(tolerances), len(model.effects)
    units = model.network.shape.sizes[-2]
    parts = np.arange(6).repeat([units * results, inputs * results, results, moves, inputs - moves, moves])
    # Within a part, weights are alike in tolerances, effects are alike, and zeros are alike in spreads.
    of_inputs, of_results = model.network.scaling
    layer = np.tile(tolerances / of_results.scale, units + inputs + 1)
    variances = np.concatenate([layer, np.ones(moves), of_inputs.scale]) ** 2
    shares = _SHARES[:, parts]
    if isinstance(model.network, RBF):  # a change of shape is learnt on its narrow units alone
        sharpness = model.network.shape.split(model.network.weights)[0][-1] ** 2
        variances[parts == 0] *= (sharpness >= np.median(sharpness) / 2).repeat(results)
        shares[Kind.SHAPE] = parts == 0
    reach = ((model.linearised(typical)[1] / tolerances[:, None]) ** 2).mean(axis=(0, 1)) * variances
    # The zeros of conditions that hardly act must not get a huge variance.
    kinds: Array = (
        shares * variances / np.bincount(parts, reach).clip([1e-6, 1e-6, 1e-6, 1e-6, 1, 1e-6])[parts]
    )
    return kinds


def suspect_rows(story: Story, surprises: Array) -> set[int]:
    """Where a better story may differ from this one."""
    rows = len(surprises)
    counts = np.arange(rows, 0, -1)[:, None]
    alone = np.abs(surprises).max(axis=1)
    shifted = (np.abs(surprises[::-1].cumsum(axis=0)[::-1]) / np.sqrt(counts)).max(axis=1)
    scattered = ((surprises**2 - 1)[::-1].cumsum(axis=0)[::-1] / np.sqrt(8 * counts)).max(axis=1)
    suspects = {int(test.argmax()) for test in (alone, shifted, scattered) if test.max() > SURPRISE}
    if alone.max() > SURPRISE:
        suspects.add(int((alone > SURPRISE).argmax()))
    wild = [mark.row for mark in story.marks if mark.kind == Kind.WILD and mark.row >= rows - 8]
    lasting = [mark.row for mark in story.marks if mark.kind != Kind.WILD]
    return suspects | {*wild[:1], *wild[-2:], *lasting[-1:]}


def variants(story: Story, row: int, errors: Array) -> Iterator[tuple[Kind, Story]]:
    """Stories that differ at one row, with or without what came after, each with the change that it tries."""
    before = tuple(mark for mark in story.marks if mark.row < row)
    after = tuple(mark for mark in story.marks if mark.row > row)
    largest = float(np.abs(errors[row:]).max())
    sizes = [size for size in JUMPS if largest / 32 < size < 8 * largest] or [JUMPS[-1]]
    if row < len(errors) - 3:
        scatter = float(np.sqrt((np.diff(errors[row:], axis=0) ** 2).mean() / 2))
        yield Kind.OFFSET, Story((*before, Mark(row, Kind.NOISY, scatter)))
    for rest in dict.fromkeys([after, ()]):
        yield Kind.OFFSET, replace(story, marks=before + rest)
        yield Kind.OFFSET, replace(story, marks=(*before, Mark(row, Kind.WILD, 2 * largest + 1), *rest))
        if row < len(errors) - 1:  # one result alone never shows a change: it may be wild
            for kind in CHANGES:
                for size in sizes:
                    yield kind, replace(story, marks=(*before, Mark(row, kind, size), *rest))


def wanderings(story: Story) -> Iterator[Story]:
    """Stories with another wander, or a misfit, which may also take the place of the small jumps."""
    for marks in dict.fromkeys([story.marks, tuple(mark for mark in story.marks if mark.size > 8)]):
        yield Story(marks)
        if not marks or marks[0].row:
            yield from (Story((Mark(0, Kind.SHAPE, size), *marks), story.wander) for size in JUMPS[:3])
        for kind in (Kind.OFFSET, Kind.EFFECT):
            for size in WANDERS:
                yield from (Story(marks, Wander(kind, size, trend)) for trend in (False, True))

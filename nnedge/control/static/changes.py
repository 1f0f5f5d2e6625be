"""Why do the newest samples miss the model: noise, a wild result, or a change in the plant, and which?

Each story gives the samples' errors a Gaussian distribution, so stories are compared by likelihood, less a
price for each thing that they assume. A story is revised for as long as its samples are in the buffer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from nnedge.archive import State
from nnedge.models.static import StaticModel
from nnedge.records import Array

Kind = Literal["offset", "effect", "slopes", "shape"]
KINDS: tuple[Kind, ...] = ("offset", "effect", "slopes", "shape")
WILD = -1  # in place of a kind

JUMPS = (0.5, 2.0, 8.0, 32.0, 128.0, 512.0)  # tolerances
WANDERS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # tolerances per part

# Prices are minus the logarithm of a prior probability.
JUMP_PRICES = (9.0, 9.5, 11.0, 11.0)  # by kind
WILD_PRICE = 4.0
WANDER_PRICE = 5.0  # to start; to go on costs little
AFTERMATH = 16  # parts after a mark in which the learner does not rest
SURPRISE = 3.3  # standard deviations


class Mark(NamedTuple):
    """From this row of the buffer on, the plant is different. Or this row alone is wild."""

    row: int
    kind: int  # index in KINDS, or WILD
    size: float  # tolerances


@dataclass(frozen=True)
class Story:
    marks: tuple[Mark, ...] = ()  # in the order of their rows
    wander_kind: int = 0
    wander: float = 0.0  # the size of a small change before every part

    @property
    def changes(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind != WILD]

    def reopening(self, rows: int) -> Array:
        """(rows, kinds): the variance that each kind of change adds just before each row."""
        variances = np.zeros((rows, len(KINDS)))
        variances[:, self.wander_kind] = self.wander**2
        for row, kind, size in self.changes:
            variances[row, kind] += size**2
        return variances

    def wildness(self, rows: int) -> Array:
        variances = np.zeros(rows)
        for row, kind, size in self.marks:
            variances[row] = size**2 if kind == WILD else 0
        return variances

    def is_calm(self, rows: int) -> bool:
        return self.wander < 0.05 and all(mark.row < rows - AFTERMATH for mark in self.marks)

    def state(self) -> State:
        return {
            "marks": np.reshape(self.marks, (-1, 3)),
            "wander_kind": self.wander_kind,
            "wander": self.wander,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        marks = tuple(Mark(int(row), int(kind), float(size)) for row, kind, size in state["marks"])
        return cls(marks, int(state["wander_kind"]), float(state["wander"]))

    def without_first(self, rows: int) -> "Story":
        return replace(self, marks=tuple(m._replace(row=m.row - rows) for m in self.marks if m.row >= rows))


def kinds_of_change(model: StaticModel, tolerances: Array, typical: Array) -> Array:
    """(kinds, parameters): variances that move the results of typical rows by about one tolerance."""
    outputs, units = model.output_layer.shape, model.network.shape.sizes[-2]
    layer_rows = np.repeat([2, 1, 0], [units, outputs[0] - units - 1, 1])
    parts = np.r_[np.repeat(layer_rows, outputs[1]), np.full(len(model.effects), 3)]
    reach = ((model.linearised(typical)[1] / tolerances[:, None]) ** 2).mean(axis=0).sum(axis=0)
    # Weights of one result share a variance; each actuator's effect has the same.
    groups = parts * outputs[1] + np.r_[np.tile(np.arange(outputs[1]), outputs[0]), 0 * model.effects].astype(
        int
    )
    variances = 1 / np.bincount(groups, reach).clip(1e-12)[groups]
    variances[parts == 3] *= outputs[1]
    #                  bias, linear path, hidden units, effects
    shares = np.array([[1, 0, 0, 0], [0, 0, 0, 1], [0.4, 0.4, 0, 0.2], [0.2, 0.3, 0.3, 0.2]])
    kinds: Array = shares[:, parts] * variances
    return kinds


class Evidence:
    """The samples in the buffer, linearised. Errors and slopes are in tolerances, one row after another."""

    def __init__(self, errors: Array, slopes: Array, noise: Array, covariance: Array, kinds: Array) -> None:
        self.errors, self.slopes, self._noise = errors, slopes, noise
        self._covariance, self._kinds = covariance, kinds
        self.rows, self._results = errors.shape
        self._flat = slopes.reshape(errors.size, -1)
        self._row_of = np.arange(self.rows).repeat(self._results)
        self._shared_past = np.minimum.outer(self._row_of, self._row_of)
        self._settled = self._flat @ covariance @ self._flat.T
        self._kernels: dict[int, Array] = {}

    def noise(self, story: Story) -> Array:
        return self._noise + story.wildness(self.rows)[:, None]

    def _factor(self, story: Story) -> Array:
        """The Cholesky factor of the errors' covariance. An extra last row holds the errors, whitened."""
        size = self.errors.size
        bordered = np.empty((size + 1, size + 1))
        bordered[:-1, :-1] = self._spread(story)
        bordered[-1, :-1] = bordered[:-1, -1] = self.errors.ravel()
        bordered[-1, -1] = 1e300
        return np.linalg.cholesky(bordered)

    def surprises(self, story: Story) -> tuple[Array, Array]:
        """Each error in standard deviations, given the story and the rows before it; and its variance."""
        factor, shape = self._factor(story), self.errors.shape
        return factor[-1, :-1].reshape(shape), factor.diagonal()[:-1].reshape(shape) ** 2

    def cost(self, story: Story) -> float:
        factor = self._factor(story)
        price = sum(WILD_PRICE if mark.kind == WILD else JUMP_PRICES[mark.kind] for mark in story.marks)
        return price + float(factor[-1, :-1] @ factor[-1, :-1] / 2 + np.log(factor.diagonal()[:-1]).sum())

    def steps(self, story: Story) -> Array:
        """(rows, parameters): how far the parameters stood from the settled ones at each row."""
        pulls = np.linalg.solve(self._spread(story), self.errors.ravel()).reshape(self.errors.shape)
        later = np.einsum("rk,rkp->rp", pulls, self.slopes)[::-1].cumsum(axis=0)[::-1]
        reopened = story.reopening(self.rows) @ self._kinds
        steps: Array = self._covariance @ later[0] + (reopened * later).cumsum(axis=0)
        return steps

    def _spread(self, story: Story) -> Array:
        spread: Array = self._settled + np.diag(self.noise(story).ravel())
        for kind, variances in enumerate(story.reopening(self.rows).cumsum(axis=0).T):
            if variances[-1]:
                if kind not in self._kernels:
                    self._kernels[kind] = (self._flat * self._kinds[kind]) @ self._flat.T
                spread += self._kernels[kind] * variances[self._shared_past]
        return spread


def suspect_rows(story: Story, surprises: Array) -> set[int]:
    """Where a better story may differ from this one."""
    rows = len(surprises)
    alone = np.abs(surprises).max(axis=1)
    counts = np.arange(rows, 0, -1)[:, None]
    shifted = (np.abs(surprises[::-1].cumsum(axis=0)[::-1]) / np.sqrt(counts)).max(axis=1)
    scattered = (((surprises**2 - 1)[::-1].cumsum(axis=0)[::-1]) / np.sqrt(8 * counts)).max(axis=1)
    suspects = {int(test.argmax()) for test in (alone, shifted, scattered) if test.max() > SURPRISE}
    if alone.max() > SURPRISE:
        suspects.add(int((alone > SURPRISE).argmax()))
    wild = [mark.row for mark in story.marks if mark.kind == WILD and mark.row >= rows - 8]
    return suspects | {*wild[:1], *wild[-2:], *(mark.row for mark in story.changes[-1:])}


def variants(story: Story, row: int, errors: Array) -> Iterator[tuple[int, Story]]:
    """Stories that differ at one row, with or without what came after, each with the kind that it tries."""
    before = tuple(mark for mark in story.marks if mark.row < row)
    after = tuple(mark for mark in story.marks if mark.row > row)
    largest = float(np.abs(errors[row:]).max())
    for rest in dict.fromkeys([after, ()]):
        yield 0, replace(story, marks=before + rest)
        yield 0, replace(story, marks=(*before, Mark(row, WILD, 2 * largest + 1), *rest))
        # One result alone never shows a change: it may be wild.
        if row < len(errors) - 1:
            for kind in range(len(KINDS)):
                for size in JUMPS:
                    yield kind, replace(story, marks=(*before, Mark(row, kind, size), *rest))


def wanderings(story: Story) -> Iterator[Story]:
    for marks in dict.fromkeys([story.marks, tuple(mark for mark in story.marks if mark.size > 8)]):
        yield Story(marks)
        for kind in (0, 1, 3):
            for size in WANDERS:
                yield Story(marks, kind, size)

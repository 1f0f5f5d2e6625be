"""Retraining the hidden layers, for a change that the filter would have to learn again at every product.

The filter sees only a window of parts, in which a new curve looks like a jump. Here the parts since the first
such surprise are kept, and the whole network is fitted to them after each later one.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from nnedge.archive import State
from nnedge.control.static.filter import WeightFilter
from nnedge.control.static.trim import GATE
from nnedge.models.static import StaticModel, inputs_of
from nnedge.models.static.refit import refit
from nnedge.records import Array

CAPACITY = 240  # parts; when it is full, the third that are most like the others go
WAIT = 2  # parts after a surprise, which show whether it was an outlier
SURPRISES, ANCHORS = 3, 6  # the fewest that are worth a fit, as fewer are ordinary wear; the most kept
MISFIT = 2.0  # times the noise's variance: a fit that leaves more has missed something, such as a load
BETTER = 0.5  # of a rival's squared errors on fresh parts: what a fit must stay under to beat it


@dataclass
class Retrainer:
    rows: Array  # each part's count, inputs and results
    # Each surprise's count, and the model just before it. A fit starts at one, which is its prior.
    anchors: list[tuple[int, StaticModel]] = field(default_factory=list)
    # The filter's model, under 0, when the last fits were made; and those fits, under their anchors' counts.
    rivals: dict[int, StaticModel] = field(default_factory=dict)
    fitted: int = 0  # the count then
    due: int = 0  # the count at the next fit, if that is later

    @classmethod
    def empty(cls, kalman: WeightFilter) -> Self:
        return cls(np.empty((0, 1 + kalman.model.network.inputs + len(kalman.noise))))

    def retrain(
        self, kalman: WeightFilter, before: StaticModel, trained: int, taken: int
    ) -> tuple[StaticModel, Array] | None:
        """A better model and its covariance, if any, once the filter has left `before` on the newest parts.

        The very last part is not in it, so that a new filter can begin with that.
        """
        newest, counts = kalman.buffer.newest(trained), np.arange(taken - trained, taken) + 1
        stray = (kalman.errors(before, newest) ** 2 > np.maximum(GATE * kalman.noise, 1)).any(axis=1)
        if self.due <= self.fitted and (surprises := counts[stray & (counts > self.fitted + WAIT)].tolist()):
            self.due = surprises[0] + WAIT
            self.anchors.append((surprises[0], before))
        if not self.anchors:
            return None
        self._keep(np.c_[counts, inputs_of(newest), newest.controlled])
        if not self.fitted < self.due <= taken:
            return None
        trusted, self.fitted = self._judge(kalman.tolerances), taken
        del self.anchors[1 : 1 - ANCHORS]
        if len(self.anchors) < SURPRISES or kalman.hypothesis.has_quick_load():
            return None
        model, covariance, misfit = self._fit(self.anchors[0], kalman)
        self.rivals = {0: kalman.model, self.anchors[0][0]: model}
        if len(self.anchors) > SURPRISES:
            self.rivals[self.anchors[1][0]] = self._fit(self.anchors[1], kalman)[0]
        fits = misfit < MISFIT and (kalman.errors(model, newest)[-1] ** 2 <= GATE * kalman.noise).all()
        return (model, covariance) if trusted and fits else None

    def state(self) -> State:
        models = {"anchors": dict(self.anchors), "rivals": self.rivals}
        saved = {name: {str(count): it.state() for count, it in by.items()} for name, by in models.items()}
        return saved | {"rows": self.rows, "fitted": self.fitted, "due": self.due}

    @classmethod
    def from_state(cls, state: State) -> Self:
        anchors, rivals = (
            [(int(count), StaticModel.from_state(saved[count])) for count in sorted(saved, key=int)]
            for saved in (state.get("anchors", {}), state.get("rivals", {}))
        )
        return cls(state["rows"], anchors, dict(rivals), state["fitted"], state["due"])

    def _fit(self, anchor: tuple[int, StaticModel], kalman: WeightFilter) -> tuple[StaticModel, Array, float]:
        parts, inputs, results = (column[:-1] for column in self._columns(anchor[0]))
        return refit(anchor[1], parts, inputs, results, np.sqrt(kalman.noise), kalman.tolerances)

    def _judge(self, tolerances: Array) -> bool:
        """Whether a fit has predicted the parts since far better than the filter did."""
        rivals, self.rivals = self.rivals, {}
        _, inputs, results = self._columns(self.fitted + 1)
        squares = [(((results - it.predict(inputs)) / tolerances) ** 2).sum() for it in rivals.values()]
        if len(squares) > 2 and squares[2] < BETTER * squares[1]:
            # The fit from a later anchor won, so the plant changed again among the older parts.
            self.anchors = [anchor for anchor in self.anchors if anchor[0] >= max(rivals)]
            self.rows = self.rows[self.rows[:, 0] >= max(rivals)]
            del squares[1]
        return bool(squares and squares[1] < BETTER * squares[0])

    def _keep(self, rows: Array) -> None:
        """Farthest-point sampling, so that a long run of one product does not crowd out the others."""
        first, anchor = self.anchors[0]
        self.rows = np.vstack([self.rows, rows[rows[:, 0] >= first]])
        if len(self.rows) <= CAPACITY:
            return
        points = self._columns(0)[1] / anchor.network.scaling[0].scale
        gaps = np.full(len(points), np.inf)  # to the nearest that is kept; -1 for those themselves
        for age in range(2 * CAPACITY // 3):
            row = -1 - age if age <= WAIT else gaps.argmax()
            gaps = np.minimum(gaps, ((points - points[row]) ** 2).sum(axis=1))
            gaps[row] = -1
        self.rows = self.rows[gaps < 0]

    def _columns(self, first: int) -> tuple[Array, Array, Array]:
        rows, inputs = self.rows[self.rows[:, 0] >= first], 1 + self.anchors[0][1].network.inputs
        return rows[:, 0], rows[:, 1:inputs], rows[:, inputs:]

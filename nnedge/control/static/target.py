"""The steady-state stage on a static process, where its answer is the move itself."""

from nnedge.config import Plant
from nnedge.control.goals import Goals
from nnedge.control.static.regulator import Regulator
from nnedge.records import Array, Sample, Target

SCATTER_MEMORY = 50  # parts
STRIDE = 0.15  # of a stroke: the most that a cost or a target moves an MV from one part to the next
LINEARISATIONS = 10
SHRINKING = 0.6  # of how far each may move beside the last, so that a curved model cannot make them cycle
STILL = 1e-3  # of a stroke: a smaller move ends the search


class StaticTarget:
    def __init__(self, plant: Plant, regulator: Regulator, tolerances: Array, scatter: Array) -> None:
        self._conditions, self._tolerances = len(plant.disturbances), tolerances
        seen = regulator.region.box[:, self._conditions :]
        # A limit is on the result as it is measured, so no part of the scatter is put down to the gauge.
        self._goals = Goals(plant, tolerances, seen, scatter, 0 * scatter, SCATTER_MEMORY)
        self._latest: Target | None = None

    def observe(self, sample: Sample) -> None:
        if self._latest and sample.ours:
            self._goals.measure(sample.controlled)

    def find(
        self, regulator: Regulator, row: Array, offset: Array, setpoints: Array, bounds: Array
    ) -> Target | None:
        """`row` is the conditions and the present moves, and `offset` the error to expect of the model."""
        goals, row = self._goals, row.copy()
        moves = row[self._conditions :]
        goals.at[:] = moves
        goals.ask(setpoints, STRIDE, predicts=bool((abs(offset) <= self._tolerances).all()))
        moves[:], reach = moves.clip(*bounds), 2 * goals.strokes
        for _ in range(LINEARISATIONS):
            (results,), (slopes,) = regulator.linearised(row[None])
            goals.at[:], goals.results[:], goals.gains[:] = (
                moves,
                results + offset,
                slopes[:, self._conditions :],
            )
            if not goals.solve(bounds.clip(moves - reach, moves + reach)):
                return None
            moves[:], reach = goals.moves, SHRINKING * reach
            if (abs(moves - goals.at) < STILL * goals.strokes).all():
                break
        self._latest = goals.target()
        return self._latest

"""The steady-state stage on a dynamic process: where the estimate would settle, and where it should."""

from math import inf, isfinite
from operator import lt

import numpy as np

from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.scales import DEVIATION_PER_MISS, Scales
from nnedge.control.goals import Goals
from nnedge.kernel import Struct, lib
from nnedge.models.dynamic.loads import cycling
from nnedge.records import Array, Situation, Target, lagged

SETTLED = 6  # settling times after which a response is taken to be over. An integrator is judged after two
SCATTER_MEMORY, LEAST_MEMORY = 5, 150  # settling times, and periods
STRIDE = 1.0  # of a stroke: what a cost or a target may move an MV in about two settling times
HOLDING = 3  # times the miss in training, or the tolerance: predictions that miss by less still hold


class SteadyTarget:
    def __init__(self, plant: Plant, scales: Scales, usual_miss: Array) -> None:
        model, settling, tolerances = scales.model, int(scales.settling.max()), scales.tolerances(plant)
        self._sure, self._patience = model.signs != 0, scales.lookahead
        # Until the loop has shown its own: no law holds a reading closer than it can forecast it.
        scatter = np.maximum(DEVIATION_PER_MISS * usual_miss, scales.noise)
        seen, memory = model.seen[:, : len(plant.manipulated)], max(SCATTER_MEMORY * settling, LEAST_MEMORY)
        self._goals = Goals(plant, tolerances, seen, scatter, scales.noise, memory)
        self._periods = scales.dead_time + (2 if model.integrating.any() else SETTLED) * settling
        self._ranges, self._still = plant.ranges(plant.manipulated.values()), ~model.usable
        self._any_still, self._rate = bool(self._still.any()), 1 / max(settling, 2)
        self._good_miss = np.maximum(HOLDING * scatter, tolerances).tolist()
        self._miss, self._row = [0.0] * len(tolerances), model.centre.copy()
        self._number, self._giving_for = -1, 0
        self.latest: Target | None = None

    def use(self, estimator: Estimator) -> None:
        self._estimator, model = estimator, estimator.model
        self._settling = Struct(
            "nn_settling",
            periods=self._periods,
            cycles=np.array([flag for each in model.unexplained for flag in cycling(each.loads, inf)], bool),
            sure=self._sure,  # or a goal would send an MV to its stop for an effect that may not exist
            row=self._row,
            results=self._goals.results,
            gains=self._goals.gains,
            work=np.zeros(lib.nn_settle_work(model.handle)),
        )

    def find(self, situation: Situation, read: Array, in_charge: bool) -> Target | None:
        """`read` are the CVs as measured. None if the model gave no finite answer."""
        goals, applied, bounds = self._goals, situation.applied, self._ranges
        if self.latest and in_charge:
            goals.measure(read)
        # The model is linearised where the MVs have lately stood, which a brief kick does not shift.
        passed, self._number = situation.number - self._number, situation.number
        share = passed * self._rate if self.latest and passed > 0 else 1
        goals.at[...] = lagged(goals.at.tolist(), applied.tolist(), share)
        if self._any_still or situation.held is not None:
            still = self._still if situation.held is None else self._still | situation.held
            goals.at[still], bounds = applied[still], np.where(still, applied, bounds)
        np.concatenate((goals.at, situation.disturbances), out=self._row)
        lib.nn_settle(self._settling.c, self._estimator.handle)

        setpoints = situation.setpoints
        if situation.preview is not None:
            setpoints = situation.preview[min(self._periods, len(situation.preview)) - 1]
        goals.ask(setpoints, STRIDE, self._predicts(), np.isnan(read), situation.doubt)
        self.latest = target = goals.target() if goals.solve(bounds) else None
        if target:
            self._giving_for = 0 if target.lost is None else self._giving_for + 1
            if self._giving_for <= self._patience:  # an upset makes the estimate overshoot for a while
                target.lost = None
        return target

    def _predicts(self) -> bool:
        for i, miss in enumerate(self._estimator.misses[0].tolist()):
            if isfinite(miss):
                self._miss[i] += self._rate * (miss - self._miss[i])
        return all(map(lt, self._miss, self._good_miss))

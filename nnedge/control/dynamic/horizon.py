"""The predictive law: the horizon solver of csrc/host/nn_horizon.h, with its prices derived from the model."""

import numpy as np

from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.pace import Pace
from nnedge.kernel import Struct, lib
from nnedge.records import Array, Situation

H = dict(
    price=0.03,
    spread=1.0,
    er=0.003,
    ern=1.0,
    tr=0.02,
    jolt=0.01,
    horizon=2.0,
    knots=8,
    its=3,
    last=0.6,
    tprice=0.08,
    tspread=2,
)


class Horizon:
    """With `smooth`, it weighs squares and knows no `max_step`, and so acts as a linear law."""

    def __init__(self, plant: Plant, estimator: Estimator, pace: Pace, smooth: bool = False) -> None:
        self._estimator, model = estimator, estimator.model
        outputs, moves = model.signs.shape
        dead = pace.dead_time
        steps = int(max(H["horizon"] * pace.settling.max(), dead + 12))
        last = max(H["last"] * (steps - dead), H["knots"] - 1)
        times = np.unique(
            np.maximum(np.arange(H["knots"]), np.round(np.geomspace(1, last + 1, H["knots"]) - 1))
        ).astype(np.int32)
        low, high = plant.ranges(plant.manipulated.values())
        early = np.abs(pace.local_rises[:, : pace.reaction.max() + 2] / pace.span[:, None]).max(axis=(1, 2))
        price = (early.max(axis=0) / early.min(axis=0).clip(1e-9)).clip(1, 10) ** H[
            "spread"
        ] / plant.control.speed**2
        self._setpoints = np.zeros(outputs)
        self.plan, self.forecast = np.zeros((len(times), moves)), np.zeros((steps, outputs))
        self.memory = self.plan
        self._struct = Struct(
            "nn_horizon",
            steps=steps,
            knots=len(times),
            iterations=H["its"],
            times=times,
            low=low,
            high=high,
            max_step=plant.max_steps,
            error_price=1 / pace.span,
            error_rounding=np.hypot(H["er"] * pace.span, H["ern"] * pace.noise),
            travel_price=H["price"] * price / pace.stroke,
            travel_rounding=H["tr"] * pace.stroke,
            jolt_price=H["jolt"] * price / pace.stroke**2,
            setpoints=self._setpoints,
            row=estimator.row,
            plan=self.plan,
            forecast=self.forecast,
        )
        if smooth:
            self._struct.set(
                max_step=np.full(moves, np.inf),
                error_rounding=10 * pace.span,
                error_price=10 / pace.span,
                travel_price=0 * price,
                jolt_price=H["tprice"] * price ** H["tspread"] / pace.stroke**2,
                iterations=1,
            )
        self._struct.set(work=np.zeros(lib.nn_horizon_work(self._struct.c, model.handle)))

    def start(self, situation: Situation) -> None:
        self.plan[:] = situation.applied

    def move(self, situation: Situation) -> Array | None:
        """The first move of the best plan from the estimator's state, or None if the solver failed."""
        self._setpoints[:] = situation.setpoints
        return self.plan[0].copy() if lib.nn_horizon_solve(self._struct.c, self._estimator.handle) else None

"""The predictive law: the solver of csrc/host/nn_horizon.h, with its weights derived from the model."""

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.ripple import calming
from nnedge.control.dynamic.scales import Scales
from nnedge.control.goals import TRIP_SIGMAS, narrowed, ranks
from nnedge.kernel import Struct, lib
from nnedge.records import Array, Flags, Situation, Target

KNOTS = 8
ITERATIONS = 3
DENSE = 12  # past the dead time, coincidence points spread by one more period in every so many
# Errors are in spans and moves in strokes. An error of one span for one period costs 1.
MOVE_L1_WEIGHT, MOVE_SUPPRESSION = 0.027, 0.008
SMOOTH_MOVE_SUPPRESSION = 0.03
ERROR_ROUNDING, MOVE_ROUNDING = 0.003, 0.03
DOUBT = 0.3  # the relative error of an effect that doubles them. A stroke outside the history adds as much
MOST_CAUTION = 10
SWING = 0.003  # prediction errors this large, to both sides, double the weights on moving
LEAST_WEIGHT = 0.03  # on the error of a CV whose tolerance is wide, beside 1 for the tightest
CHECKS = 12  # points at which limits and trips are checked
LIMIT_WEIGHT, TRIP_WEIGHT = 2, 10  # of passing one, beside the same error from the tightest setpoint
GIVEN_WAY = 0.1  # what is left of the weight of a goal that has given way to a greater one
FOCUS = 1.5  # on a course: dead times at which an error's weight halves
URGENCY, MOST_URGENCY = 0.4, 50  # its first weight, if the whole horizon were in focus, and at the most
KEEN = 5  # past this urgency, opposed MVs would take turns to chase the noise in the forecast of the loads
DETUNED = 0.03  # times the weight of errors on a course, for each rung of detuning
TARGET_WEIGHT = 3  # on the square of the plan's end from an MV's steady-state target
UNSTEERED = 1e-9  # of a zone's weight, for a CV that no MV is sure to move: the solver needs one above zero


class Horizon:
    """With `smooth`, it weighs only squares and knows no `max_step` or zone, and so acts as a linear law."""

    def __init__(self, plant: Plant, estimator: Estimator, scales: Scales, smooth: bool = False) -> None:
        self._estimator = estimator
        # Under a tight max_step, the plan must also see the end of a long ramp.
        ramp = min((scales.stroke / plant.max_steps).max(), 4 * scales.settling.max())
        steps = int(max(2 * scales.settling.max(), scales.dead_time + 12) + ramp)
        times = np.geomspace(1, 0.6 * (steps - scales.dead_time) + 1, KNOTS).round() - 1
        low, high = plant.ranges(plant.manipulated.values())
        # Where the gain depends on the operating point, a large move is less sure to do what was planned.
        caution = scales.gain_spread**1.25 * (1 if smooth else calming(plant)) / plant.control.speed**2
        positions, cautions = _cautions(scales)
        usable, steered = scales.model.usable, scales.model.steered
        self.times = np.maximum(times, np.arange(KNOTS)).astype(np.int32)
        self._reference = np.zeros((steps, len(scales.span)))
        self._setpoints, self._on_course = self._reference[0], False
        points, checks = _points(steps, scales.dead_time)
        self._widths = np.diff(points, prepend=-1).astype(float)
        focus = _focus(steps, scales)
        self._focus, self._point_weight = self._widths * focus[points], self._widths.copy()
        self._load_share = min(KEEN / focus[0], 1) if plant.opposed else 1
        rounding = np.hypot(ERROR_ROUNDING * scales.span, scales.noise)
        self.steering = goals = Steering(plant, scales, rounding, caution)
        self._max_steps = np.where(usable, plant.max_steps, 0)
        self._max_step, self._opposed = np.zeros(len(low)), np.zeros(len(low), np.int32)
        self.hold(None, plant.opposed)
        self.plan, self.forecast = np.zeros((KNOTS, len(low))), np.zeros((steps, len(scales.span)))
        self._first, self.last = self.plan[0], self.plan[-1]
        self._struct = Struct(
            "nn_horizon",
            steps=steps,
            knots=KNOTS,
            iterations=ITERATIONS,
            times=self.times,
            low=low,
            high=high,
            max_step=self._max_step,
            points=len(points),
            point_steps=points,
            point_weight=self._point_weight,
            error_weight=goals.error_weight,
            error_rounding=rounding,
            move_l1_weight=MOVE_L1_WEIGHT * caution / scales.stroke,
            move_rounding=MOVE_ROUNDING * scales.stroke,
            move_suppression=MOVE_SUPPRESSION * caution / scales.stroke**2,
            caution_positions=positions,
            cautions=cautions,
            swing_limit=(SWING * scales.span) ** 2,
            checks=len(checks) * bool(np.isfinite(goals.zone).any()),
            check_points=checks,
            check_weight=np.diff(points[checks], prepend=-1).astype(float),
            zone=goals.zone,
            zone_weight=goals.zone_weight,
            target=goals.target,
            target_weight=goals.target_weight,
            opposed=self._opposed,
            reference=self._reference,
            aims=goals.aims,
            row=estimator.row,
            plan=self.plan,
            forecast=self.forecast,
        )
        if smooth:
            caution *= scales.gain_spread**1.25 * np.maximum(0.3 * scales.stroke / plant.max_steps, 1) ** 2
            self._struct.set(
                iterations=1,
                checks=0,
                cautions=np.ones(cautions.shape) * np.median(cautions, axis=1, keepdims=True),
                swing_limit=np.full(len(scales.span), np.inf),
                max_step=np.where(usable, np.inf, 0),
                error_weight=10 * steered / scales.span,
                error_rounding=10 * scales.span,
                move_l1_weight=np.zeros(len(low)),
                move_suppression=SMOOTH_MOVE_SUPPRESSION * caution / scales.stroke**2,
            )
        self._struct.set(work=np.zeros(lib.nn_horizon_work(self._struct.c, estimator.model.handle)))

    @property
    def memory(self) -> Array:
        """What it carries from one period to the next."""
        return self.plan

    def start(self, situation: Situation) -> None:
        self.plan[:] = situation.applied

    def hold(self, held: Flags | None, pairs: list[tuple[int, int]]) -> None:
        """Leave the `held` MVs where they are from now on, and keep one of each pair shut."""
        self._max_step[:] = self._max_steps if held is None else np.where(held, 0, self._max_steps)
        self._opposed[:] = -1
        for one, other in pairs:
            self._opposed[[one, other]] = other, one

    def move(self, situation: Situation) -> Array | None:
        """The first move of the best plan from the estimator's state, or None if the solver failed."""
        if situation.preview is None:
            self._struct.c.previewed, self._setpoints[...] = 1, situation.setpoints
            if self._on_course:
                self._point_weight[:], self._on_course = self._widths, False
                self._estimator.scale_loads(1)
        else:
            detuned = situation.detuning
            self._point_weight[:] = DETUNED**detuned * self._widths if detuned else self._focus
            self._on_course = True
            self._estimator.scale_loads(self._load_share)
            self._struct.c.previewed = rows = min(len(situation.preview), len(self._reference))
            self._reference[:rows] = situation.preview[:rows]
        return self._first.copy() if lib.nn_horizon_solve(self._struct.c, self._estimator.handle) else None


class Steering:
    """The weights, zones and targets that change as goals bind or give way. The solver reads them."""

    def __init__(self, plant: Plant, scales: Scales, rounding: Array, caution: Array) -> None:
        model, steered = scales.model, scales.model.steered
        tightness = scales.span / scales.tolerances(plant) * steered
        self._weights = steered * np.maximum(tightness / (tightness.max() or 1), LEAST_WEIGHT) / scales.span
        self._aimless, self._outranked = np.isnan(plant.setpoints), ranks(plant) > 0
        self._trips = narrowed(plant.trips, TRIP_SIGMAS * rounding)
        self._limits = np.clip(plant.limits, *self._trips)
        per_span = np.where(steered, 1, UNSTEERED) / scales.span
        self._trip_weight = TRIP_WEIGHT * per_span
        self._limit_weight = (
            np.where(np.isfinite(plant.limits).any(axis=0), LIMIT_WEIGHT, TRIP_WEIGHT) * per_span
        )
        usual = np.clip(model.seen[:, -len(steered) :].mean(axis=0), *self._limits)
        self._resting = np.where(self._aimless, usual, np.nan)
        thrifty = np.array(
            [tag.cost is not None or tag.target is not None for tag in plant.manipulated.values()]
        )
        self._pull = thrifty * TARGET_WEIGHT * caution / scales.stroke**2
        self.error_weight, self.zone_weight = np.zeros((2, len(steered)))
        self.zone, self.aims = np.zeros((2, 2, len(steered)))
        self.target, self.target_weight = np.zeros((2, len(thrifty)))
        self.steer(None)

    def steer(self, target: Target | None) -> None:
        """Go toward a steady-state target from now on, or else toward the setpoints themselves."""
        if target is None:
            self.error_weight[:], self.aims[:] = self._weights * ~self._aimless, self._resting
            self.zone[:], self.zone_weight[:], self._regime = self._limits, self._limit_weight, b""
            return
        regime = target.binds.tobytes() + target.yields.tobytes() + target.short.tobytes()
        if regime != self._regime:
            self._regime = regime
            self._reweigh(target)
        self.aims[...] = np.where(self._at_target, target.results, target.zone)
        self.target[...] = target.moves

    def _reweigh(self, target: Target) -> None:
        missed = target.short | target.yields
        lesser = missed & self._outranked if missed.all() else missed
        # A CV with only limits is left free, until it rests on one. That is then its setpoint.
        steered = ~self._aimless | target.binds | target.yields
        self.error_weight[:] = self._weights * steered * np.where(lesser & ~target.binds, GIVEN_WAY, 1)
        self.zone[:] = np.where(target.yields, self._trips, self._limits)
        self.zone_weight[:] = np.where(target.yields, self._trip_weight, self._limit_weight)
        self.target_weight[:], self._at_target = self._pull, missed | self._aimless


def _points(steps: int, dead_time: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The steps at which errors count, and which of those check the zones.

    Both crowd toward the present, where a miss cannot be made good later.
    """
    points = [0]
    while (last := points[-1]) < steps - 1:
        points.append(min(last + 1 + max(last - dead_time, 0) // DENSE, steps - 1))
    shares = np.arange(1, CHECKS + 1) / CHECKS
    checked = np.arange(CHECKS) + (shares**2 * (steps - CHECKS)).astype(int)
    return np.array(points, np.int32), np.unique(np.searchsorted(points, checked)).astype(np.int32)


def _focus(steps: int, scales: Scales) -> Array:
    """The weight of an error at each step of a course.

    The further the lag outlasts the dead time, the more gain the loop can bear, and the less the far knots
    can follow a course's corners. They must not bend the near ones to try.
    """
    near = 1 / (1 + (np.arange(steps) / (FOCUS * scales.unanswered)) ** 3)
    urgency = np.clip(URGENCY / near[scales.dead_time :].mean() ** 2, 1, MOST_URGENCY)
    return np.asarray(urgency * near + (1 - near) / urgency**2)


def _cautions(scales: Scales) -> tuple[Array, Array]:
    """Each MV's positions, over its recorded span and a stroke beyond, and the caution there."""
    model, inside = scales.model, lib.NN_CAUTION_KNOTS - 2
    doubt = np.zeros((len(scales.stroke), inside)) if model.doubt is None else model.doubt
    doubt = np.column_stack([np.hypot(doubt[:, 0], DOUBT), doubt, np.hypot(doubt[:, -1], DOUBT)])
    positions = model.seen[0, : len(doubt), None] + np.outer(
        scales.stroke, [-1, *np.linspace(0, 1, inside), 2]
    )
    return positions, np.minimum(1 + (doubt / DOUBT) ** 2, MOST_CAUTION)

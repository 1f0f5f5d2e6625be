"""The engine for part-by-part processes: the control thread's half, and the samples' way to the learner."""

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.adapter import Adapter
from nnedge.control.goals import narrowed
from nnedge.control.limits import Limits
from nnedge.control.static.filter import INTAKE
from nnedge.control.static.learner import StaticLearner
from nnedge.control.static.regulator import Regulator, Snapshot
from nnedge.control.static.solver import Solver
from nnedge.control.static.target import StaticTarget
from nnedge.control.static.trim import DISPROVED, trim
from nnedge.errors import Failure
from nnedge.models.static import as_logged, fit_model
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.layered import Layered
from nnedge.records import Array, Decision, Event, Progress, Recording, Sample, Situation, Training

RECENT = 64  # samples that wait for the learner; if it lags further, it misses the oldest
TRIAL = 4  # rounds of learning with no good prediction, in which a correction may be undone
RESUMING = 3  # samples that it waits for after a pause, so that it sees at once what the trim has corrected


class StaticEngine:
    def __init__(self, plant: Plant, seed: int = 0) -> None:
        self._plant, self._seed = plant, seed
        self._limits = Limits(plant)
        self._ranges = plant.ranges(plant.manipulated.values())
        self._rate_limited = np.isfinite(plant.max_steps).any()
        self._has_goals, self._has_trips = bool(plant.goals), np.isfinite(plant.trips).any()
        self._conditions = len(plant.disturbances)
        self._inputs = self._conditions + len(plant.manipulated)
        self._results = slice(self._inputs, self._inputs + len(plant.controlled))
        self.ready = False
        self._unlearnable = 0  # the count at the last sample that came while learning was off
        # The last part that was decided, the conditions of the one before it, and its own.
        unread = [np.nan] * self._conditions
        self._read = -1, unread, unread
        self._doubted: dict[int, Array] = {}  # by part: the conditions that stood in for a doubted reading
        # How many samples have come, and the last of them; replaced whole, so either thread may read it.
        self._recent: tuple[int, Array] = 0, np.empty((0, self._results.stop + len(plant.controlled) + 1))

    @property
    def _regulator(self) -> Regulator:
        return self._adapter.regulator.regulator

    @property
    def regulator_network(self) -> Layered | FixedMLP:
        """Conditions then moves to results or, for the inverse law, conditions then setpoints to moves."""
        return self._regulator.network

    def fit(self, recording: Recording, progress: Progress) -> Training:
        fitted = fit_model(self._plant, recording, self._seed, progress)
        self._start(*StaticLearner.after_fit(self._plant, fitted, self._seed), 0)
        self._recent, self._unlearnable = (0, self._recent[1][:0]), 0
        progress(1.0)
        return fitted.training

    def forecast(self, recording: Recording) -> Array:
        roles = self._roles
        inputs = np.hstack([roles.conditions(recording.disturbances), recording.manipulated])
        return as_logged(self._regulator.predict(inputs), recording, roles.result_lags)

    def observe(self, sample: Sample) -> None:
        # Whoever chose the move, a forward model learns the same from it, so `sample.ours` is not needed.
        conditions = self._roles.conditions(sample.disturbances)
        if self._disproves_conditions(sample, conditions):
            return
        self._target.observe(sample)
        row = np.concatenate(
            (conditions, sample.manipulated, sample.controlled, sample.setpoints, (sample.number,))
        )
        count, rows = self._recent
        if not sample.learnable:
            self._unlearnable = count + 1
        self._recent = count + 1, np.concatenate((rows[1 - RECENT :], row[None]))
        self._adapter.offer(self._sample(row, sample.learnable))

    def decide(self, situation: Situation) -> Decision:
        regulator, offset = self._feedback(self._adapter.regulator)
        read = self._roles.conditions(situation.disturbances)
        conditions = self._believed(regulator, situation.number, read)
        window = self._pinned(self._window(situation.applied), situation)
        decision = (
            None
            if self._has_goals
            else self._hold_setpoints(regulator, conditions, offset, situation, window)
        )
        if decision is None or (self._has_trips and self._trips(decision)):
            decision = self._meet_goals(regulator, conditions, offset, situation, window)
        decision.familiar = regulator.region.holds(np.concatenate((read, decision.moves)))
        return decision

    def _hold_setpoints(
        self, regulator: Regulator, conditions: Array, offset: Array, situation: Situation, window: Array
    ) -> Decision:
        aim = situation.setpoints - offset
        moves, forecast = self._choose(regulator, conditions, aim, window[0], window[1])
        reachable = self._meets(forecast, aim)
        if not reachable and self._rate_limited:
            # A setpoint that only max_step holds back is reached a few parts later.
            bounds = self._pinned(self._limits.bounds, situation)
            reachable = self._meets(self._solve(regulator, conditions, aim, *bounds)[1], aim)
        return Decision(moves, (forecast + offset)[None], reachable)

    def _trips(self, decision: Decision) -> bool:
        """Whether a compromise between setpoints comes within a tolerance of a trip limit."""
        low, high = narrowed(self._plant.trips, self._tolerances)
        return not decision.reachable and bool(((decision.forecast < low) | (decision.forecast > high)).any())

    def _meet_goals(
        self, regulator: Regulator, conditions: Array, offset: Array, situation: Situation, window: Array
    ) -> Decision:
        problem = regulator, np.concatenate((conditions, situation.applied)), offset, situation.setpoints
        target = near = self._target.find(*problem, self._pinned(self._limits.bounds, situation))
        if target and not np.array_equal(target.moves, target.moves.clip(*window)):
            near = self._target.find(*problem, window)
        if not (target and near):
            raise Failure("the model gave a result that is not a number")
        return Decision(near.moves, near.results[None], target.lost is None, target=target)

    def learn(self) -> list[Event]:
        resuming = self._unlearnable and self._recent[0] - self._unlearnable < RESUMING
        return [] if resuming else self._adapter.learn()

    def state(self) -> State:
        (count, rows), snapshot = self._recent, self._adapter.regulator
        unexplained = min(count - snapshot.prior.explained, len(rows))
        counts = {"taken": self._adapter.taken, "count": count, "unlearnable": self._unlearnable}
        return snapshot.state() | self._learner.state() | counts | {"recent": rows[len(rows) - unexplained :]}

    def restore(self, state: State) -> None:
        count, rows, unlearnable = state["count"], state["recent"], state.get("unlearnable", 0)
        taken = max(state["taken"], unlearnable, count - len(rows))
        learner = StaticLearner.from_state(self._plant, state)
        self._start(learner, Snapshot.from_state(self._plant, state), taken)
        self._recent, self._unlearnable = (count, rows), unlearnable
        for row in rows[len(rows) - (count - taken) :]:
            self._adapter.offer(self._sample(row))

    def _start(self, learner: StaticLearner, snapshot: Snapshot, taken: int) -> None:
        self._learner, self._roles = learner, learner.roles
        self._adapter = Adapter(learner, snapshot, learner.reporter.throttle, RECENT, INTAKE, taken)
        self._any_still = learner.roles.still.any()
        self._units = learner.filter.tolerances  # the stated ones, unless those are missing or absurd
        tags = self._plant.controlled.values()
        self._tolerances = np.array(
            [tag.tolerance or unit for tag, unit in zip(tags, self._units, strict=True)]
        )
        # Stated tolerances weigh the results against each other, but a wide one must not make the search lax.
        weights = self._tolerances * (self._units / self._tolerances).min()
        self._solver = Solver(1, learner.filter.model, weights)
        scatter = np.sqrt(learner.filter.noise) * self._units
        self._target: StaticTarget = StaticTarget(self._plant, snapshot.regulator, self._tolerances, scatter)
        self.ready = True

    def _sample(self, row: Array, learnable: bool = True) -> Sample:
        conditions, moves = row[: self._conditions], row[self._conditions : self._inputs]
        results, setpoints = row[self._results], row[self._results.stop : -1]
        return Sample(int(row[-1]), results, moves, conditions, setpoints, learnable=learnable)

    def _believed(self, regulator: Regulator, part: int, conditions: Array) -> Array:
        """A condition that leaps out of all that the model has seen waits for the next part's reading."""
        last, before, latest = self._read
        before, read = before if part == last else latest, conditions.tolist()
        self._read = part, before, read
        leaps = regulator.region.leaps(read, before)
        if not any(leaps) or part - 1 in self._doubted:
            return conditions
        self._doubted = {it: used for it, used in self._doubted.items() if part - RECENT < it < part}
        self._doubted[part] = np.where(leaps, before, conditions)
        return self._doubted[part]

    def _disproves_conditions(self, sample: Sample, conditions: Array) -> bool:
        """Whether a part's result fits the conditions that stood in better than those that were read."""
        if sample.number not in self._doubted:
            return False
        rows = np.array([np.r_[it, sample.manipulated] for it in (conditions, self._doubted[sample.number])])
        errors = (sample.controlled - self._regulator.predict(rows)) / self._units
        read, stood_in = np.linalg.norm(errors, axis=1)
        return bool(stood_in < read)

    def _feedback(self, snapshot: Snapshot) -> tuple[Regulator, Array]:
        """The regulator to use, and the error to expect of it, given the parts that are not learnt yet."""
        (count, rows), prior, regulator = self._recent, snapshot.prior, snapshot.regulator
        if count == prior.explained:
            return regulator, prior.slope * self._units
        errors = self._errors(regulator, rows[prior.explained - count :])
        offset = trim(errors, prior)
        on_trial = snapshot.proven is not regulator and snapshot.misses <= TRIAL
        if on_trial and prior.is_stray(miss := errors[-1] + prior.slope - offset):
            without = self._errors(snapshot.proven, rows[-1:])
            if np.linalg.norm(without) < DISPROVED * np.linalg.norm(miss):
                return snapshot.proven, np.zeros_like(offset)
        return regulator, offset * self._units

    def _errors(self, regulator: Regulator, rows: Array) -> Array:
        return (rows[:, self._results] - regulator.predict(rows[:, : self._inputs])) / self._units

    def _window(self, applied: Array) -> Array:
        limits = self._limits
        if not self._rate_limited:
            return self._ranges
        return limits.clip(np.array(limits.window(applied)))

    def _pinned(self, limits: Array, situation: Situation) -> Array:
        """The limits, closed up on each actuator that is left still or is out of service."""
        if self._any_still:
            limits = np.where(self._roles.still, situation.applied.clip(*limits), limits)
        return limits if situation.held is None else np.where(situation.held, situation.applied, limits)

    def _choose(
        self, regulator: Regulator, conditions: Array, aim: Array, low: Array, high: Array
    ) -> tuple[Array, Array]:
        if regulator.inverse:
            moves = np.asarray(regulator.network.predict(np.concatenate((conditions, aim))), np.float64)
            moves = np.where(low < high, moves, low)
            forecast = regulator.predict(np.concatenate((conditions, moves)))
            # The inverse knows no limits, and no setpoint that it was not taught: there, search instead.
            if ((low <= moves) & (moves <= high)).all() and self._meets(forecast, aim):
                return moves, forecast
        return self._solve(regulator, conditions, aim, low, high)

    def _solve(
        self, regulator: Regulator, conditions: Array, aim: Array, low: Array, high: Array
    ) -> tuple[Array, Array]:
        moves, forecast = self._solver.solve(
            regulator.linearised, conditions, aim, regulator.model.nominal_moves, low, high
        )
        return moves[0], forecast[0]

    def _meets(self, forecast: Array, aim: Array) -> bool:
        return all(abs(forecast - aim) <= self._tolerances)

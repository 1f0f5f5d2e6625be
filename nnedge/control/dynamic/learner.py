"""The dynamic learner: when to fit, which candidates to fit, and on which samples."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nnedge.config import Plant
from nnedge.control.adapter import Refusal
from nnedge.control.buffer import SampleBuffer
from nnedge.control.dynamic import excitation
from nnedge.control.dynamic.distillation import DistillationRefused, distil_policy
from nnedge.control.dynamic.episodes import Episodes
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.regulator import Regulator
from nnedge.control.dynamic.scales import Scales
from nnedge.control.dynamic.validation import EVIDENCE, SETTLE, Validation
from nnedge.control.throttle import Throttle
from nnedge.errors import InputError
from nnedge.models.dynamic import ProcessModel, online
from nnedge.models.dynamic.data import inputs_of
from nnedge.models.dynamic.identify import identifying
from nnedge.records import Array, Event, Recording, Sample, finite

CAPACITY = 3000
INTAKE = 100  # samples that one round moves to the buffer
QUIET = 1000  # samples, at first, before the same refusal is told again
# An interval is the rows between two checks: time for the process to answer a change.
SHORT, LONG = 4, 20  # intervals that a candidate learns from: few for sudden wear, many for accuracy
EPISODE = 2  # intervals
FRESH = 2  # intervals that candidates are judged on, at least
MAX_WAIT = 5  # times as long that they wait for a verdict
MAX_REST = 32  # intervals between tries, while the model predicts well or tries keep failing
WORN = 1.25  # times the miss in training: a model that does better has little to learn
COVERED = 0.6  # of each input's known span: a model made afresh from less would forget the rest
MATERIAL = 0.12  # of the early answer to a move: the estimator absorbs a smaller change
SIGMAS = 2.2  # standard deviations at which a change is worth a trial
SUSPECT = 1.6  # times a miss that has been accounted for


@dataclass(frozen=True)
class Candidate:
    model: ProcessModel
    rows: int  # the fresh samples that it was judged on
    merit: str


Step = Candidate | Refusal | None  # work pauses after each costly part
Steps = Generator[Step, None, None]


class Learner:
    """The control thread sets the three flags, and reads `test`. All else is the learning thread's."""

    diverged = Event(
        "switch-refused", "The model stays as it is: the learner diverged, and starts again", "warning"
    )

    def __init__(self, plant: Plant, scales: Scales, usual_miss: Array, seed: int) -> None:
        self._plant, self._scales, self._seed = plant, scales, seed
        self._interval = int(np.clip(2 * scales.lookahead + scales.settling.max(), 40, CAPACITY // 8))
        self.buffer = SampleBuffer(plant, CAPACITY)
        self.episodes = Episodes(scales.model, EPISODE * self._interval)
        self.throttle = Throttle(QUIET, growth=2)
        self.free = False  # the law has the actuators, so it could make test moves
        self.troubled = False  # a guard has had to calm or replace the law
        self.in_batch = False  # it follows a program or a preview
        self.test: excitation.Excitation | None = None
        self._good_miss = WORN * np.maximum(usual_miss, scales.noise)
        self._validation = Validation(
            plant, scales, self.buffer, self.episodes, self._good_miss, self._interval
        )
        self._test_moves = np.array([tag.test_move or 0.0 for tag in plant.manipulated.values()])
        self._model, self._added, self._number, self._unfiled = scales.model, 0, 0, 0
        self._changed_at = self._next_growth = self._next_test = 0
        self._excused_miss = SUSPECT * self._good_miss
        self._former: list[ProcessModel] = []  # they stay candidates, so that a switch can be undone
        self._steps = self._work()

    def propose(self, samples: list[Sample], taken: int, regulator: Regulator) -> Candidate | None:
        for sample in samples:
            self._add(sample)
        self._model = regulator.model
        try:
            step = next(self._steps)
        except BaseException:  # a generator that has raised is finished
            self.roll_back(regulator)
            raise
        if isinstance(step, Refusal):
            raise step
        return step

    def validate(self, candidate: Candidate, regulator: Regulator) -> bool:
        if not online.keeps_signs(self._scales.model, candidate.model):
            raise _refusal(
                "sign", "a gain would have vanished or changed sign; check the actuators", "warning"
            )
        if self._validation.spoils_normal_running(candidate.model, regulator.model, candidate.rows):
            raise _refusal("abnormal", "the process differs only away from its normal running")
        if self.in_batch and not self.troubled:  # the estimator takes up another load of ware, for one run
            fresh, tolerances = self.buffer.newest(candidate.rows), self._scales.tolerances(self._plant)
            assert fresh.setpoints is not None
            strayed = (abs(fresh.controlled - fresh.setpoints) > tolerances / 2).any()
            if not strayed or self._validation.forgets(candidate.model, regulator.model):
                raise _refusal("batch", "what differs in this run may not hold for the next")
        return True

    def regulator_for(self, candidate: Candidate, regulator: Regulator) -> tuple[Regulator, list[Event]]:
        """One whose estimator has followed the newest samples, so that the control thread need not."""
        model, inverse = candidate.model, None
        if isinstance(regulator.law, Inverse):
            try:
                inverse = distil_policy(self._plant, model, self._scales, self._seed, regulator.law)
            except DistillationRefused as refusal:
                raise _refusal("student", f"new weights predict better, but {refusal}", "warning") from None
        new = Regulator(self._plant, model, self._scales, inverse)
        new.warm_up(self.buffer.newest(SETTLE * self._interval), self._number)
        self._former = list(dict.fromkeys([self._scales.model, regulator.model]))
        self._changed_at = self._added - self._since_change()
        self.episodes.keep(self._validation.agreeing(model, regulator.model))
        self.throttle.clear()
        self.test, self._next_test = None, self._added + 3 * SHORT * self._interval
        told = f"New weights took over: {candidate.merit} on {candidate.rows} fresh samples"
        return new, [Event("weight-switch", told)]

    def roll_back(self, regulator: Regulator) -> None:
        self._steps, self.test = self._work(), None

    def _add(self, sample: Sample) -> None:
        if sample.number != self._number + 1:
            self._unfiled = 0
        self.buffer.add(sample)
        self._added, self._number, self._unfiled = self._added + 1, sample.number, self._unfiled + 1
        if not self._unfiled % self.episodes.length:
            self.episodes.add(self.buffer.newest(self.episodes.length), self._unfiled > self.episodes.length)

    def _work(self) -> Steps:
        """Check the regulator every interval. While tries fail, rest ever longer unless it gets worse."""
        failures, rested, worst = 0, 0, self._good_miss
        yield from self._wait(2 * self._interval)
        while True:
            yield from self._wait(self._interval)
            model, rested = self._model, rested + 1
            miss = self._validation.miss(model, 2 * self._interval)
            worn = self.troubled or bool((miss > self._good_miss).any())
            worse = bool((miss > worst).any())
            if not worse and rested < min(2**failures if worn else MAX_REST, MAX_REST):
                continue
            if online.is_excited(model, self.buffer.newest(SHORT * self._interval), self.free):
                yield from self._try(model) if worn else ()
            else:
                yield from self._try_under_feedback(model)
            if self._model is model:
                failures, rested, worst = min(failures + 1, 10), 0, np.maximum(worst, WORN * miss)
            else:
                failures, rested, worst = 0, 0, self._good_miss

    def _try(self, model: ProcessModel) -> Steps:
        """With setpoint changes or moves by hand to go on: refit the model, and identify it afresh."""
        candidates = [fit.model for fit in (yield from self._refits(model, excited=True))]
        if self._added >= self._next_growth:  # it is costly, so each try waits longer than the last
            self._next_growth = self._added + min(self._added // 2, CAPACITY)
            if grown := (yield from self._identified(model, candidates[-1])):
                candidates.append(grown)
        fresh, candidates, past = self._added, [*candidates, *self._former], self.episodes.joined()
        for _ in range(MAX_WAIT):
            yield from self._wait(FRESH * self._interval)
            if online.is_excited(model, self.buffer.newest(rows := self._added - fresh), self.free):
                known = max(rows, self._since_change())
                best = self._validation.best_forecaster(candidates, model, rows, known)
                if best and past and self._validation.forgets(best[0], model):
                    # The newest rows may show only one region. A refit to them all may do as well there.
                    rehearsed = online.refit(model, past, self._scales.lookahead, excited=True).model
                    yield None
                    best = self._validation.best_forecaster([*candidates, rehearsed], model, rows, known)
                if best:
                    yield Candidate(best[0], rows, f"{1 - best[1]:.0%} less error")
                else:
                    yield _refusal(
                        "no better", f"new weights were not clearly better on {rows} fresh samples"
                    )
                return

    def _try_under_feedback(self, model: ProcessModel) -> Steps:
        """At one setpoint, loads and the loop's own swings may show the process. If not, test moves will."""
        fits = yield from self._refits(model, excited=False)
        rival = online.with_loads_of(model, self.buffer.newest(rows := self._since_change()))
        began, miss = self._added, self._validation.miss(model, rows, steady=False)
        evidence = yield from self._sequential_test(fits, rival)
        if self._model is not model:
            return
        # Either the samples hint at a change, or the loop is in a trouble that they cannot explain.
        unexplained = (miss > self._excused_miss) & (fits[-1].doubt > MATERIAL)
        if (evidence > EVIDENCE / 3 or unexplained.any()) and self._added >= self._next_test:
            self._excused_miss = np.maximum(self._excused_miss, SUSPECT * miss)
            yield from self._settle_doubt(model, rival)
            self._next_test = self._added + MAX_REST * self._interval
        if self._model is model and self._plant.control.law == "predictive":
            yield from self._wait(began + 2 * FRESH * self._interval - self._added)
            rows = min(self._added - began, CAPACITY // 2)
            if ratio := self._validation.forecasts_loads(rival, model, rows):
                yield Candidate(rival, rows, f"they know the loads, for {1 - ratio:.0%} less error")

    def _settle_doubt(self, model: ProcessModel, rival: ProcessModel) -> Steps:
        allowed = self.free and self._test_moves.any()
        most = self._test_moves if allowed else np.full(len(self._test_moves), np.inf)
        recent, rows = self.buffer.newest(2 * self._interval), 2 * SHORT * self._interval
        test = excitation.design(self._plant, rival, self._scales, recent, most, rows, self._added)
        if not (test and allowed):
            cost = f"would take {test.account(self._plant)}" if test else "has no room within the limits"
            told = f"The model may be stale, and feedback alone does not show the process. A test {cost}"
            yield Refusal("stale", Event("model-stale", told, "warning"))
            return
        self.test = test
        yield from self._wait(rows := min(test.rows // 2, CAPACITY))
        fit = online.refit(model, self.buffer.newest(rows), self._scales.lookahead, excited=False)
        yield None
        yield from self._sequential_test([fit], online.with_loads_of(model, self.buffer.newest(rows)))
        self.test = None

    def _sequential_test(self, fits: list[online.Refit], rival: ProcessModel) -> Generator[Step, None, float]:
        """The evidence for those that have clearly changed, against the old responses with new loads."""
        changed = [fit.model for fit in fits if (fit.change > np.maximum(SIGMAS * fit.doubt, MATERIAL)).any()]
        began, best = self._added, 0.0
        for _ in range(MAX_WAIT if changed else 0):
            yield from self._wait(FRESH * self._interval)
            rows = min(self._added - began, CAPACITY // 2)
            evidence = self._validation.evidence(changed, rival, rows)
            likeliest = changed[evidence.index(best := max(evidence))]
            if best > EVIDENCE and self._validation.is_no_worse(likeliest, self._model, rows):
                yield Candidate(likeliest, rows, "they are far the likelier")
            if not 0 < best <= EVIDENCE:
                break
        return best

    def _refits(self, model: ProcessModel, excited: bool) -> Generator[None, None, list[online.Refit]]:
        fits = []
        for rows in sorted({min(SHORT * self._interval, len(self.buffer)), self._since_change()}):
            yield None
            fits.append(online.refit(model, self.buffer.newest(rows), self._scales.lookahead, excited))
        if not all(finite(self._validation.miss(fit.model, self._interval)) for fit in fits):
            raise ArithmeticError("a candidate gives no finite forecast")
        yield None
        return fits

    def _identified(
        self, model: ProcessModel, worn: ProcessModel
    ) -> Generator[None, None, ProcessModel | None]:
        """A model of whatever form the episodes show, of those that agree with the plant as it is now."""
        if self._plant.sampled:
            return None
        recording = self.episodes.joined(self._validation.agreeing(worn, model))
        if not (recording and _covers(recording, model)):
            return None
        steps = identifying(self._plant, recording, self._seed)
        try:
            while True:
                next(steps)
                yield None
        except StopIteration as end:
            found: ProcessModel = end.value[0]
        except InputError:
            return None
        alike = (found.integrating == model.integrating).all() and (found.usable >= model.usable).all()
        if found.logged_after_acting or not alike:
            return None
        return replace(found, signs=model.signs, logged_after_acting=model.logged_after_acting)

    def _since_change(self) -> int:
        """The newest rows that show the plant as it is, but no fewer than a short window."""
        most = min(LONG * self._interval, len(self.buffer), self._added - self._changed_at)
        return max(
            self._validation.since_change(self._model, most), min(SHORT * self._interval, len(self.buffer))
        )

    def _wait(self, samples: int) -> Iterator[None]:
        until = self._added + samples
        yield None
        while self._added < until:
            yield None


def _covers(recording: Recording, model: ProcessModel) -> bool:
    used = np.unique(np.concatenate([part.columns for part in model.parts]))
    spans = np.ptp(inputs_of(recording), axis=0)
    return bool((spans >= COVERED * np.ptp(model.seen, axis=0)[: len(spans)])[used].all())


def _refusal(name: str, reason: str, level: Literal["info", "warning"] = "info") -> Refusal:
    return Refusal(name, Event("switch-refused", f"The model stays as it is: {reason}", level))

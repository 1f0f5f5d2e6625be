"""Whether a candidate has earned a weight switch, by samples that came after it was fitted."""

import numpy as np
from numpy.typing import ArrayLike

from nnedge.config import Plant
from nnedge.control.buffer import SampleBuffer
from nnedge.control.dynamic.episodes import Episodes
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.scales import Scales
from nnedge.models.dynamic import ProcessModel, online
from nnedge.records import Array, Recording

BETTER = 0.85  # of the regulator's miss: what a candidate must beat, in the mean over the outputs
CORRECTED = {"predictive": 0.8, "inverse": 0.75}  # the same, once the estimator has corrected both models
BETTER_LOADS = 0.9  # the same for new loads alone, which risk less
NO_WORSE = 1.1  # the same, for each output and either way
EVIDENCE = 12  # the logarithm of the likelihood ratio that ends a sequential test, either way
SETTLE = 6  # intervals in which an estimator finds the gains
LASTING = 2  # intervals for which a change must show
OUTDATED = 1.5  # times the regulator's miss: an episode that new weights miss by more shows the old plant
FEW = 0.1  # a share of samples or episodes that says nothing
MARGIN = 0.15  # of each span: how far past the history the process still runs normally


def familiar_region(seen: Array, least_margins: ArrayLike = 0) -> Array:
    """A low and a high row, a margin outside the rows that were seen."""
    margins = np.maximum(MARGIN * np.ptp(seen, axis=0), least_margins)
    return np.array([seen.min(axis=0) - margins, seen.max(axis=0) + margins])


class Validation:
    """Each test is on the newest `rows` of the buffer. `scales` are those of the model as trained."""

    def __init__(
        self,
        plant: Plant,
        scales: Scales,
        buffer: SampleBuffer,
        episodes: Episodes,
        good_miss: Array,
        interval: int,
    ) -> None:
        self._law, self._moves = plant.control.law, len(plant.manipulated)
        self._scales, self._buffer, self._interval = scales, buffer, interval
        self._episodes, self._good_miss = episodes, good_miss

    def miss(self, model: ProcessModel, rows: int, steady: bool = True) -> Array:
        """Per CV, how well it predicts them, once its estimator has settled on those before."""
        return self._mean(self._misses(model, rows, steady))

    def best_forecaster(
        self, candidates: list[ProcessModel], present: ProcessModel, fresh: int, rows: int
    ) -> tuple[ProcessModel, float] | None:
        """With its miss over the regulator's, on the `fresh` rows and on all `rows` since the plant changed.

        Fresh rows cannot have been overfitted, but they are few and may all lie in one region.
        """
        ratios = np.array([self._ratios(candidate, present, fresh, rows) for candidate in candidates])
        both = np.sqrt(ratios.prod(axis=2))
        scores = both.mean(axis=(1, 2))
        wins = (scores <= BETTER) & (both[:, 1].mean(axis=1) <= CORRECTED[self._law])
        wins &= both.max(axis=(1, 2)) <= NO_WORSE
        wins &= (ratios.mean(axis=(1, 3)) <= [NO_WORSE, BETTER]).all(axis=1)
        if wins.any():  # forgetting must be paid for: one that does has to beat all that do not
            keeps = np.array([not self.forgets(candidate, present) for candidate in candidates])
            wins &= keeps | (scores <= BETTER * scores[keeps].min(initial=1))
        best = int(np.where(wins, scores, np.inf).argmin())
        return (candidates[best], float(scores[best])) if wins[best] else None

    def evidence(self, candidates: list[ProcessModel], rival: ProcessModel, rows: int) -> list[float]:
        """Each one's log likelihood ratio over the old responses, for samples made by feedback alone.

        A load can pass for a change of the process, so those also get the loads that suit these very rows.
        """
        memory = max(model.memory for model in (rival, *candidates))
        recording = self._buffer.newest(rows + self._interval + memory)
        rivals = rival, online.with_loads_of(rival, recording)
        old = max(online.log_likelihood(model, recording, rows, memory) for model in rivals)
        return [online.log_likelihood(model, recording, rows, memory) - old for model in candidates]

    def is_no_worse(self, candidate: ProcessModel, present: ProcessModel, rows: int) -> bool:
        """A law looks further ahead than one row, so a likelier model must not forecast worse."""
        ratios = self.miss(candidate, rows, steady=False) / self.miss(present, rows, steady=False)
        return bool(ratios.mean() <= 1 and ratios.max() <= NO_WORSE)

    def forecasts_loads(self, candidate: ProcessModel, present: ProcessModel, rows: int) -> float | None:
        """Its miss over the regulator's, if it wins. They differ only in their loads."""
        ratios = self.miss(candidate, rows, steady=False) / self.miss(present, rows, steady=False)
        return float(ratios.mean()) if ratios.mean() <= BETTER_LOADS and ratios.max() <= NO_WORSE else None

    def since_change(self, present: ProcessModel, rows: int) -> int:
        """How many of them came since the regulator began to miss as never before. All, if it has not."""
        blocks = np.array_split(self._misses(present, rows), max(rows // self._interval, 1))
        earlier = self._episode_misses(present)[: -(rows // self._episodes.length + 1)]
        ever = np.max([self._good_miss, *earlier], axis=0)
        well = max((n for n, block in enumerate(blocks, 1) if (self._mean(block) <= ever).all()), default=0)
        return rows - well * self._interval if well <= len(blocks) - LASTING else rows

    def agreeing(self, candidate: ProcessModel, present: ProcessModel) -> list[bool]:
        """Per episode, whether the plant that a candidate describes could have made it."""
        misses = zip(self._episode_misses(candidate), self._episode_misses(present), strict=True)
        return [bool((new < np.maximum(OUTDATED * old, self._good_miss)).all()) for new, old in misses]

    def forgets(self, candidate: ProcessModel, present: ProcessModel) -> bool:
        """Whether it no longer fits some of the episodes."""
        return bool(np.mean(self.agreeing(candidate, present) or [True]) < 1 - FEW / 2)

    def spoils_normal_running(self, candidate: ProcessModel, present: ProcessModel, rows: int) -> bool:
        """A turndown or a shutdown may extend the model, but episodes of normal running must still fit."""
        if candidate.parts is present.parts or self._normal_share(self._buffer.newest(rows)) > FEW:
            return False
        pairs = zip(self._episodes.each(), self.agreeing(candidate, present), strict=True)
        normal = [agrees for episode, agrees in pairs if self._normal_share(episode) > 1 - FEW]
        return sum(normal) <= (1 - FEW) * len(normal)

    def _normal_share(self, recording: Recording) -> float:
        """Of its rows, those that lie near where the process ran in the history."""
        low, high = familiar_region(self._scales.model.seen[:, self._moves :])
        points = np.hstack([recording.disturbances, recording.controlled])
        return float(1 - (((points < low) | (high < points)) & (low < high)).any(axis=1).mean())

    def _episode_misses(self, model: ProcessModel) -> list[Array]:
        """In the second half of each, since the estimator starts afresh."""
        runs = (self._misses_in(model, episode) for episode in self._episodes.each())
        return [self._mean(run[len(run) // 2 :]) for run in runs]

    def _ratios(self, candidate: ProcessModel, present: ProcessModel, fresh: int, rows: int) -> Array:
        """Its miss over the regulator's, by estimator (steady, adaptive), by rows (fresh, all) and by CV.

        The inverse law corrects no gain, so it is spared the second test. Not so if the candidate answers
        far more weakly at first: slow samples can hide that error, and a law distilled from it would swing.
        """
        models, early = (candidate, present), self._scales.refill + 1
        new, old = (np.abs(m.responses(early)[-1, :, : self._moves]).max(axis=0) for m in models)
        spared = self._law == "inverse" and bool(np.all(new > old / 2))
        runs = [[self._misses(m, rows, steady) for steady in (True, spared)] for m in models]
        misses = np.array([[[self._mean(run[-fresh:]), self._mean(run)] for run in own] for own in runs])
        return np.asarray(misses[0] / misses[1])

    def _misses(self, model: ProcessModel, rows: int, steady: bool = True) -> Array:
        recording = self._buffer.newest(rows + (1 if steady else SETTLE) * self._interval)
        return self._misses_in(model, recording, steady)[-rows:]

    def _misses_in(self, model: ProcessModel, recording: Recording, steady: bool = True) -> Array:
        """NaN where there is no reading, and infinite where there is no forecast."""
        misses = np.nan_to_num(
            Estimator(model, self._scales, steady).replay(recording), nan=np.inf, posinf=np.inf
        )
        return np.where(np.isnan(recording.controlled), np.nan, misses)

    def _mean(self, misses: Array) -> Array:
        counts = np.sum(~np.isnan(misses), axis=0).clip(1)
        return np.asarray(np.nansum(misses, axis=0) / counts + 1e-3 * self._scales.noise)

"""The soft sensor: a sampled CV is its model's free run, plus an offset that the results correct.

An observed tag answers the MVs, so it is no DV. What its own model leaves unexplained is one: the load.
"""

from collections import deque
from collections.abc import Sequence
from math import ceil, hypot, inf, sqrt

import numpy as np

from nnedge.config import Plant
from nnedge.control.dynamic.scales import DEVIATION_PER_MISS
from nnedge.models.dynamic.response import Response
from nnedge.records import Array, Result, filled

MEMORY, REMEMBERED = 30, 90  # results over which evidence fades, and those that are kept
LEAST_GAIN, GAINS = 0.15, 6  # the share of a result's surprise that is taken up, and how many are tried
GAIN_MARGIN = 1.5  # over the interval between results: the loop stays stable at three times the model's gain
UNSURE_CHANGE = 0.3  # of what the model says has happened since the last result
COMPARED, FEWEST = 12, 5  # results by which the observed tags are judged
MISLEADING = 2, 4, 0.1  # times the scatter without them, that in the history, and half the history's span
BEYOND = 0.5  # of a load's span in the history: one further out is more likely a failing sensor


class FreeRun:
    """A response that is never corrected."""

    def __init__(self, response: Response) -> None:
        self._response, self._past, self._state = response, np.zeros((0, 0)), np.zeros(0)

    def advance(self, inputs: Array, periods: float) -> float:
        """Its output once these inputs have stood for so long."""
        response = self._response
        if periods > response.settling:
            self._past, self._state = np.tile(inputs, (response.memory + 1, 1)), response.rest(inputs)
        else:
            table = np.vstack([self._past, np.broadcast_to(inputs, (int(periods), len(inputs)))])
            response.run(self._state, table, len(self._past))
            self._past = table[int(periods) :]
        return float(response.run(self._state.copy(), self._past[-1:])[0])


class Offset:
    """A Kalman filter on a random walk. Of several rates of walking, it takes the likeliest."""

    def __init__(self, history: Array, delay: float) -> None:
        interval = float(np.median(np.diff(history[:, 0])))
        most = max(interval / (GAIN_MARGIN * interval + delay), 1e-3)
        gains = np.geomspace(min(LEAST_GAIN, most / 3), most, GAINS)
        self._rates = gains**2 / (1 - gains) / interval  # the walk's variance per row, over a result's
        self._history = history[-REMEMBERED:]
        self._usual, self._spread = history[:, 1].mean(), history[:, 1].std()
        self.fit([])

    def fit(self, misses: Sequence[tuple[int, float]]) -> None:
        """From the latest results' rows and distances. The history stands in until there are enough."""
        evidence = np.zeros((3, GAINS))  # the sums of 1, the innovations' sizes and their log variances
        for series in self._history[len(misses) :].tolist(), misses:
            mean, variance, last = np.full(GAINS, self._usual), np.full(GAINS, inf), -inf
            for row, miss in series:
                variance += self._rates * (row - last)
                if last > -inf:
                    news = [np.ones(GAINS), abs(miss - mean) / np.sqrt(1 + variance), np.log1p(variance)]
                    evidence += news - evidence / MEMORY
                gain = 1 - 1 / (1 + variance)
                mean, variance, last = mean + gain * (miss - mean), gain, row
        sizes, log_variances = evidence[1:] / evidence[0]
        best = int(np.argmin(np.log(sizes + 1e-300) + log_variances / 2))
        self.mean, self._row, self._rate = float(mean[best]), last, float(self._rates[best])
        self._variance, self._noise = float(variance[best]), DEVIATION_PER_MISS * float(sizes[best])

    def deviation(self, row: int) -> float:
        """Of a result that describes this row."""
        if self._row == -inf:
            return hypot(self._noise, self._spread)
        return self._noise * sqrt(1 + self._variance + self._rate * abs(row - self._row))


class Estimate:
    """Of one sampled CV. A second free run, which is not shown the observed tags, is their check.

    `history` has a row for each result in training: its row, and its distance from each free run.
    """

    def __init__(self, response: Response, history: Array, delay: float, max_age: float) -> None:
        self.spreads: list[float] = history[:, 1:].std(axis=0).tolist()  # about each free run
        self._scale = response.scale
        self._runs = FreeRun(response), FreeRun(response)
        self._offset = Offset(history[:, :2], delay + response.delay[0])
        self._past: deque[Array] = deque(maxlen=ceil(delay + max_age) + 2)  # their outputs, up to `_number`
        self._number = 0
        self._at_results: dict[int, Array] = {}  # the same, at the rows that results describe
        self._misled, self._judged_from = False, -inf

    @property
    def started(self) -> bool:
        return bool(self._past)

    def advance(self, number: int, inputs: Array, unaided: Array, periods: float) -> None:
        outputs = np.array([self._runs[0].advance(inputs, periods), self._runs[1].advance(unaided, periods)])
        self._past.extend([outputs] * (int(min(periods, self._past.maxlen or 0)) if self._past else 1))
        self._number = number

    def correct(self, results: Sequence[Result]) -> None:
        """The results so far, in the order of their rows. Of those before its time, only the last counts."""
        first = self._number - len(self._past)
        known = [each for each in results if each.row > first or each.row in self._at_results] or results[-1:]
        self._at_results = {each.row: self._free(each.row) for each in known}
        misses = {row: value - self._at_results[row] for row, value in known}
        self._offset.fit([(row, miss.item(0)) for row, miss in misses.items()])
        recent = [miss for row, miss in misses.items() if row > self._judged_from][-COMPARED:]
        aided, unaided = np.std(recent, axis=0) if len(recent) >= FEWEST else (0, 0)
        self._misled = aided > max(np.multiply(MISLEADING, (unaided, self.spreads[0], self._scale)))

    def misled(self) -> bool:
        """Whether the observed tags have made it far worse. It says so once, and then judges afresh."""
        misled, self._misled = self._misled, False
        self._judged_from = self._number if misled else self._judged_from
        return bool(misled)

    def expected(self, row: int) -> tuple[float, float]:
        """The mean and the standard deviation of a result that describes this row."""
        free = self._free(row)
        change = free.item(0) - next(reversed(self._at_results.values()), free).item(0)
        return free.item(0) + self._offset.mean, hypot(self._offset.deviation(row), UNSURE_CHANGE * change)

    def _free(self, row: int) -> Array:
        if row in self._at_results:
            return self._at_results[row]
        return self._past[min(max(row - self._number - 1, -len(self._past)), -1)]


class SoftSensor:
    """`observed` has the model of each observed tag that has one, by its place among the DVs.

    `seen` is a low and a high row of the DVs in the history, with loads in place of the observed tags.
    """

    def __init__(
        self, plant: Plant, observed: dict[int, Response], estimates: dict[int, Estimate], seen: Array
    ) -> None:
        self.estimates = estimates  # by the CV's place
        self._observed = {place: FreeRun(response) for place, response in observed.items()}
        self._measured = len(plant.disturbances) - len(plant.observed)
        self._bounds = seen + BEYOND * np.ptp(seen, axis=0) * [[-1], [1]]
        self._loads: Array = seen.mean(axis=0)  # the last good ones
        self._usual = self._loads[self._measured :].copy()
        self._number: int | None = None

    def advance(self, number: int, dvs: Array, position: Array) -> Array:
        """On to this row, with the MVs where they have stood. Returns the DVs, with loads for the observed.

        A load stays as it was while its tag has no reading.
        """
        measured, loads = slice(self._measured), self._loads
        periods = inf if self._number is None or number < self._number else number - self._number
        if periods == inf:
            loads[measured] = filled(dvs, loads)[measured]
        fresh, before = filled(dvs, loads), np.concatenate([position, loads[measured]])
        fresh[self._measured :] = loads[self._measured :]
        for place, run in self._observed.items():
            if (load := dvs.item(place) - run.advance(before, periods)) == load:
                fresh[place] = min(max(load, self._bounds.item(0, place)), self._bounds.item(1, place))
        aided = np.concatenate([position, fresh if periods == inf else loads])
        for estimate in self.estimates.values():
            estimate.advance(number, aided, np.concatenate([before, self._usual]), periods)
        self._loads, self._number = fresh, number
        return np.concatenate([dvs[measured], fresh[self._measured :]])

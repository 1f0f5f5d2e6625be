"""What the guards know of each CV: which way the MVs push it, how soon, and what it has done of late."""

from collections import deque
from collections.abc import Sequence
from math import exp, inf, isnan, nan
from operator import mul, sub

import numpy as np

from nnedge.config import Controlled, Plant
from nnedge.control.guards.sensors import CvSensor
from nnedge.control.limits import stops_of
from nnedge.records import Path

BAND_SIGMAS, BAND = 3, 0.005  # a reading has moved once it passes its noise, and this share of the effect
COARSEST = 0.04, 0.1  # a count, of the effect and of the width between the trip limits: more is a jump
WINDOW = 5  # readings, which outvote a spike or two
SCATTER_MEMORY, UNUSUAL = 15, 4  # settling times; and times the scatter: an error that loads do not explain
CLEAR = 4  # bands
LATE = 1.25  # times the dead time: when an answer is due
STEEPER = 2  # times the change in one period that the model expects: less than that is no jump
REACH = 2  # times the width between the trip limits
MINOR = 0.1  # of the strongest MV's effect: a weaker one does not count
LEAST_UNKNOWN_LAG = 15  # periods, without a model
LOOP_GAIN = 4  # without a model: the largest product of a PID's gain and the process's that is usual


class Trend:
    """Times are in periods or parts. A push is a share of `effect`, which all MVs make from end to end.

    Only the signs of the gains and the settling time decide a trip. Their sizes set how soon a guard looks.
    """

    def __init__(self, plant: Plant, paths: Sequence[Path], sensor: CvSensor) -> None:
        self.sensor, self.name, self.tag = sensor, sensor.name, plant.controlled[sensor.name]
        known = [path for path in paths if path.target == self.name]
        own = {path.source: path for path in known or _assumed_paths(plant, self.name) if _sure(path)}
        spans = {name: tag.span for name, tag in plant.manipulated.items()}
        effects = {name: abs(own[name].gain) * span for name, span in spans.items() if name in own}
        acting = [own[name] for name, effect in effects.items() if effect > MINOR * max(effects.values())]
        self.delay, self.lag, self.leak, share = _timing(plant, acting, effects, self.tag)
        self.reaction = self.delay + self.lag / 2 + 3  # by then a push shows
        self.settling = max(self.delay + 3 * self.lag, plant.guards.bad_steps)
        seconds = self.lag * plant.process.period
        gains = {name: path.gain * (seconds if path.integrating else share) for name, path in own.items()}
        self.effect = sum(abs(gains[path.source]) * spans[path.source] for path in acting)
        counted = {path.source for path in acting}
        self.mv_weights = [gains[name] / self.effect if name in counted else 0.0 for name in spans]
        self.dv_weights = [gains.get(name, 0) / (self.effect or inf) for name in plant.disturbances]
        sensor.gains = self.effect * np.array(self.mv_weights)
        self.modelled = bool(known)
        self.least_band = BAND * self.effect * (1 if known else 0.05)
        low, high = self.tag.trip or (-inf, inf)
        self._coarsest = min(COARSEST[0] * self.effect, COARSEST[1] * (high - low))
        stops = zip(self.mv_weights, stops_of(plant), strict=True)
        self._stops = [(i, weight, *ends) for i, (weight, ends) in enumerate(stops) if weight]
        self.by_part = plant.process.kind == "static"
        self._smoothing = 0.25 if self.lag > 8 else 0.5
        self.lag_rate = 1 if self.by_part else 1 - exp(-1 / self.lag)
        steepest = np.maximum(abs(sensor.gains) * self.lag_rate, sensor.steepness)
        self._mv_rises: list[float] = (STEEPER * steepest).tolist()
        self._load_rise, self._fading = STEEPER * self.effect * self.lag_rate, 1 - 1 / (self.delay + 5)
        self._rises = deque([0.0], maxlen=int(self.delay) + 1)  # what each change in transit may do at once
        self.window = 1 if self.by_part else WINDOW
        self._values: deque[float] = deque(maxlen=self.window)
        self.in_transit: deque[tuple[float, float]] = deque(  # each period's push and load, until it is due
            maxlen=1 if self.by_part else round(LATE * self.delay) + 3
        )
        self.mvs: list[float] = []
        self.least = self.median = self.most = nan  # of the window
        self.level = self.setpoint = self.push = self.load = nan
        self.felt_push = self.felt_load = nan  # what should have reached the reading by now
        self.error = self.band = 0.0
        self.scatter = 0.0  # the error's mean size over many settling times
        self.experience = 0.0  # the share of the scatter's memory that is filled
        self.since_step = inf  # of the setpoint
        self.pinned = False  # some MV can push no further toward the setpoint
        self.held_up = False  # some MV is seen to stand away from its command

    @property
    def unusual(self) -> float:
        """The least error that is neither noise nor what this loop's loads usually leave."""
        return max(2 * self.band, UNUSUAL * self.scatter)

    @property
    def grain(self) -> float:
        """The least change that the reading can show."""
        count = self.sensor.count
        if not 0 < count < self._coarsest:
            count = self._coarsest / 4
        return count if count > self.band else self.band

    def beyond(self, level: float) -> float:
        """How far the whole window has left a level, and to which side."""
        if self.least > level:
            return self.least - level
        return self.most - level if self.most < level else 0.0

    def follow_mvs(self, mvs: list[float]) -> None:
        if not isnan(push := sum(map(mul, self.mv_weights, mvs))):
            # Moves that cancel in the end need not do so on the way.
            self._rises.append(sum(map(mul, self._mv_rises, map(abs, map(sub, mvs, self.mvs)))))
            self.sensor.explained = max(self._fading * self.sensor.explained, *self._rises)
            self.push, self.mvs = push, mvs

    def follow_dvs(self, dvs: list[float], periods: int) -> None:
        load = sum(map(mul, self.dv_weights, dvs)) if dvs else 0
        if load != self.load and not isnan(load):
            if (rise := abs(load - self.load) * self._load_rise) > self._rises[-1]:
                self._rises[-1] = rise
            self.load = load
        transit, rate = self.in_transit, self.lag_rate
        if isnan(self.felt_push + self.felt_load):
            transit.clear()
            self.felt_push, self.felt_load = self.push, self.load
        if periods > 1:
            transit.extend([(self.push, self.load)] * min(periods - 1, len(transit)))
            rate = min(periods * rate, 1)
        transit.append((self.push, self.load))
        push, load = transit[0]
        self.felt_push += rate * (push - self.felt_push)
        self.felt_load += rate * (load - self.felt_load)

    def follow_reading(self, value: float, setpoint: float, periods: int) -> None:
        self._values.append(value)
        ordered = sorted(self._values)
        self.least, self.median, self.most = ordered[0], ordered[len(ordered) // 2], ordered[-1]
        band = BAND_SIGMAS * self.sensor.noise
        self.band = band = self.least_band if self.least_band > band else band
        if abs(change := self.median - self.level) < CLEAR * band and periods * self._smoothing < 1:
            self.level += periods * self._smoothing * change
        else:  # a clear change needs no smoothing
            self.level = self.median
        step, error = abs(setpoint - self.setpoint), setpoint - self.level
        stepped = step > 2 * band and setpoint != value  # a CV that is free within its limits aims at itself
        self.since_step = 0 if stepped else self.since_step + periods
        self.setpoint, self.error = setpoint, error
        size, rate = abs(error), periods / self.settling
        if self.since_step > 2 * self.settling and not self.pinned:
            self.experience += rate / SCATTER_MEMORY * (1 - self.experience)
            self.scatter += rate / SCATTER_MEMORY / max(self.experience, 0.3) * (size - self.scatter)
        self.pinned, mvs = False, self.mvs
        for i, weight, low, high in self._stops if mvs else ():
            if mvs[i] >= high if weight * error > 0 else mvs[i] <= low:
                self.pinned = True


def _sure(path: Path) -> bool:
    low, high = path.gain_interval or (path.gain, path.gain)
    return low * high > 0


def _assumed_paths(plant: Plant, name: str) -> list[Path]:
    """Without a model, a PID's gains or `gain_sign` give the signs, and the integral time the pace."""
    paths, span = [], plant.controlled[name].span
    for source, tag in plant.manipulated.items():
        loop, gain = plant.control.pid.get(source), tag.gain_sign.get(name, 0) * span / tag.span
        lag = LEAST_UNKNOWN_LAG * plant.process.period
        if loop and (loop.controls or name) == name:
            gain = min(LOOP_GAIN / abs(loop.gain), span / tag.span) * (1 if loop.gain > 0 else -1)
            lag = max(lag, loop.integral_time)
        paths.append(Path(source, name, gain, lag, lag))
    return paths


def _timing(
    plant: Plant, paths: Sequence[Path], effects: dict[str, float], tag: Controlled
) -> tuple[float, float, float, float]:
    """The slowest paths' dead time and lag, how far they level off in it, and the share of their gains.

    A process that integrates, or nearly so, would cross its limits long before it settled. Its lag is then
    the time in which its MVs could take it well past them.
    """
    period, effect = plant.process.period, sum(effects[path.source] for path in paths)
    delay = max((path.dead_time or 0 for path in paths), default=0) / period
    lag = max(max((path.time_constant or 0 for path in paths), default=0) / period, 1)
    low, high = tag.trip or tag.range
    reach, leak, share = min(REACH * (high - low), tag.span / 2), 1.0, 1.0
    if any(path.integrating for path in paths):
        lag, leak = lag + reach / (effect * period), 0.0
    elif effect > 2 * reach and lag > 2 * (least := max(lag * reach / effect, delay, 5)):
        lag, leak, share = least, least / lag, least / lag
    if plant.guards.settling_time and plant.process.kind == "dynamic":
        stretch = plant.guards.settling_time / period / (delay + 3 * lag)
        delay, lag = stretch * delay, max(stretch * lag, 1)
    return delay, lag, leak, share

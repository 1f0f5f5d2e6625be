"""Benchmark of `assess`: whether its interval from shadow holds the gain seen in auto, and its diagnoses.

Defaults were chosen on seeds below 1,000.
"""

from argparse import ArgumentParser
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np

from nnedge.assess.assessment import assess, verdict_on
from nnedge.assess.batch_means import Gain
from nnedge.assess.performance import errors_of, performance_of
from nnedge.config.control import Gains
from nnedge.control.dynamic.pid import Pid
from nnedge.records import Array, Recording, Sample, Situation
from nnedge.report.commissioning import recording_from
from nnedge.report.loops import Law, law_of
from tools.bench.commission import commission, steps
from tools.bench.random_loops import REST, SWING, USUAL, Design, Process

ROWS = 3000  # in shadow, and again in auto; or 30 settling times, if that is more
CAUSES = ("stiction", "tuning", "a cycling load", "none")


def pi_law(design: Design, slowness: float) -> Law:
    """By Skogestad's rule, with a closed-loop time of so many dead times."""
    loops = []
    for i in range(design.loops):
        delay, lag = design.delays[i, i] + design.minor_lags[i, i] + 1, design.lags[i, i]
        closed = (1 + slowness) * delay
        reset = 4 * closed if design.form == "integrating" else min(lag, 4 * closed)
        loops.append(Pid(Gains(gain=lag / design.gains[i, i] / closed, integral_time=reset), 1))

    def law(now: Situation, _: Sample | None) -> Array:
        signals = zip(loops, now.controlled, now.setpoints, now.applied, strict=True)
        return np.array(
            [pid.move(reading, setpoint, applied, True) for pid, reading, setpoint, applied in signals]
        )

    return law


def shadow_then_auto(seed: int, quiet: bool = False) -> tuple[Gain, float] | None:
    """The estimate for the first CV, and the gain seen. In a `quiet` loop, nearly all the error is noise."""
    design, rng = Design.random(seed), np.random.default_rng(seed)
    design = replace(design, load=design.load * (0.003 if quiet else 2))
    if not (review := commission(design, seed)[0].latest):
        return None
    rows, plant, engine = max(ROWS, 30 * min(design.settling, 200)), design.plant(), review.engine
    theirs, ours = pi_law(design, 8 if quiet else np.exp(rng.uniform(0, 2))), law_of(engine)
    reach = min(design.room, abs(design.gains[0, 0]) * SWING) / 4 * (seed % 3 == 0 and not quiet)
    levels = REST + reach * rng.uniform(-1, 1, (25, design.loops))
    state = engine.state()

    def law(now: Situation, last: Sample | None) -> Array:
        if now.number < rows - 3 * design.settling:
            return theirs(now, last)
        mine = now.number > rows
        moves = ours(replace(now, transfer=now.number == rows, ours=mine), last and replace(last, ours=mine))
        if now.number >= rows and now.number % 4 == 0:
            engine.learn()
        return moves if now.number >= rows else theirs(now, last)

    samples = list(islice(steps(Process(design, seed + 1), law, lambda k: levels[12 * k // rows]), 2 * rows))
    before, auto = (_recording(each) for each in (samples[:rows], samples[rows:]))
    engine.restore(state)
    found = assess(plant, before, None, engine).shadow
    old, new = (np.abs(errors_of(plant, each)[:, 0]).mean() for each in (before, auto))
    return (found.gains["y0"], 1 - new / old) if found else None


def _recording(samples: list[Sample]) -> Recording:
    return replace(recording_from(samples), setpoints=np.array([sample.setpoints for sample in samples]))


def _gain_margin(design: Design, slowness: float) -> float:
    lag, minor, delay = (each[0, 0] for each in (design.lags, design.minor_lags, design.delays))
    s, closed = 1j * np.geomspace(1e-3, 3, 2000), (1 + slowness) * (delay + minor + 1)
    process = np.exp(-s * (delay + 0.5)) / (1 + lag * s) / (1 + minor * s)
    loop = lag / closed * (1 + 1 / (min(lag, 4 * closed) * s)) * process
    return float(1 / abs(loop[np.argmax(np.unwrap(np.angle(loop)) < -np.pi)]))


def diagnosed(seed: int, cause: str) -> tuple[bool, bool]:
    """Whether an oscillation, and stiction, are found in a PI loop that swings for that cause."""
    design, rng = replace(Design.random(8 * seed + seed % 3), curve=0), np.random.default_rng(seed)
    process, period = Process(design, seed), design.settling * rng.uniform(0.5, 2)
    theirs, advance, position = pi_law(design, 1.5), process.advance, np.full(1, USUAL)
    band, rows = rng.uniform(2, 6), 40 * design.settling
    if cause == "tuning":
        theirs = pi_law(replace(design, gains=design.gains / (0.85 * _gain_margin(design, 1.5))), 1.5)
    numbers = iter(range(rows + 1))

    def valve(moves: Array) -> None:
        sticks = cause == "stiction" and abs(moves - position)[0] < band
        position[:] = position if sticks else moves
        advance(position + 1.3 + 3 * (cause == "a cycling load") * np.sin(2 * np.pi * next(numbers) / period))

    process.advance = valve  # type: ignore[method-assign]
    recording = _recording(list(islice(steps(process, theirs, lambda _: np.full(1, REST)), rows)))
    found = performance_of(design.plant(), recording, design.delays[:, 0])
    return found.controlled["y0"].swing_period is not None, found.manipulated["u0"].stiction


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=10_000, help="the first seed")
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--part", choices=("gain", "quiet", "signs"), help="only this one")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    for part, some in (
        ("gain", seeds),
        ("quiet", [seed for seed in seeds if Design.random(seed).form == "lag"][:10]),
    ):
        if options.part not in (part, None):
            continue
        counts, widths = Counter[str](), []
        for seed in some:
            if not (outcome := shadow_then_auto(seed, part == "quiet")):
                counts["no estimate"] += 1
                continue
            gain, seen = outcome
            counts.update([verdict_on(gain), *["held"] * bool(gain.low <= seen <= gain.high)])
            counts["better, but worse in auto"] += bool(verdict_on(gain) == "better" and seen < 0)
            widths.append(gain.high - gain.low)
            figures = f"{gain.estimate:5.0%} ({gain.low:5.0%} to {gain.high:5.0%}), seen {seen:5.0%}"
            print(f"{seed:6} {Design.random(seed).form:14}{figures}", flush=True)
        print(f"{part}: of {len(some)} loops, {dict(counts)}; median width {np.median(widths):.0%}")
    for cause in CAUSES if options.part in ("signs", None) else ():
        swings, sticks = np.sum([diagnosed(seed, cause) for seed in seeds], axis=0)
        print(f"cause {cause:15} of {len(seeds)} loops, {swings} oscillate and {sticks} show stiction")


if __name__ == "__main__":
    main()

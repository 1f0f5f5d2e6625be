"""Swings and hunts on random loops: python -m tools.bench.swings [COUNT [FIRST SEED]]

Each error is the true one, over that of the same run with their guards off. Learning is off throughout.
Defaults were chosen on seeds below 1,000.
"""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import pi, sin

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from nnedge.control.alarms import Alarms
from nnedge.control.pipeline import Pipeline
from nnedge.errors import InputError
from nnedge.records import Array, Mvs
from tools.faults.processes import REST, USUAL, Design, Process, row, trained

LAWS = "predictive", "pid", "predictive", "given pid"


@dataclass(frozen=True)
class Case:
    """Sizes are in points of the MV, and times in settling times."""

    process: Design  # as it now is
    length: float = 25
    hold: float = 4  # of a setpoint
    load: float = 0
    cycle: float = 0  # of the load; with none, it steps
    stiction: float = 0


def cycling_load(design: Design, rng: Generator) -> Case:
    cycle = np.exp(rng.uniform(np.log(0.25), np.log(4)))
    return Case(design, hold=rng.choice([3, 8]), load=rng.uniform(2, 15), cycle=cycle)


def stepping_load(design: Design, rng: Generator) -> Case:
    return Case(replace(design, gain=design.gain * rng.uniform(0.4, 1.3)), load=rng.uniform(3, 20))


def wrong_model(design: Design, rng: Generator) -> Case:
    changes = (
        {"gain": design.gain * rng.uniform(2.5, 6)},
        {"delay": round((design.delay + 2) * rng.uniform(2, 3.5))},
    )
    return Case(replace(design, **changes[rng.integers(2)]), length=45, hold=6)


def sticking_valve(design: Design, rng: Generator) -> Case:
    return Case(design, length=45, hold=99, stiction=rng.uniform(1, 8))


KINDS: list[Callable[[Design, Generator], Case]] = [cycling_load, stepping_load, wrong_model, sticking_valve]


def run(
    kind: Callable[[Design, Generator], Case], seed: int, guarded: bool = True
) -> tuple[Array, Counter[str]]:
    """For each period the error, over the gain, and the valve's position and command. Also the events."""
    rng, law = np.random.default_rng([seed, 6]), LAWS[seed % len(LAWS)]
    design = replace(Design.random(seed // 4 + seed // 28), margin=390, dv_gain=0)  # never a line of parts
    case, plant, alarms = kind(design, rng), design.plant(law), Alarms()
    pipeline = Pipeline(plant, *trained(design, law), alarms)
    pipeline.learning = False
    if not guarded:
        vars(pipeline.guard.stability)["check"] = vars(pipeline.guard.stiction)["watch"] = lambda *_: None
    process, rows, events = Process(case.process, seed), [], Counter[str]()
    told = valves = row([USUAL] * design.loops)
    setpoints, settling, gain = plant.setpoints, design.settling, abs(case.process.gain)
    for period in range(round(case.length * settling)):
        if period % round(case.hold * settling) == 20:
            setpoints = row([REST + rng.uniform(-10, 10) * gain, *setpoints[1:]])
        if case.cycle:
            process.load = gain * case.load * sin(2 * pi * period / settling / case.cycle)
        elif rng.random() < 0.5 / settling:
            process.load = gain * case.load * rng.uniform(-1, 1)
        mvs = Mvs(told, valves if design.readback and case.stiction else told, told, period > 0, {})
        step = pipeline.step(period, period, [*process.read()], period, mvs, setpoints, "auto")
        if step.mode == "fault":
            events["trip"] += 1
            break
        told = pipeline.limits.apply(step.decision.moves, told)
        valves = np.where(abs(told - valves) > case.stiction, told, valves)
        process.advance(valves.tolist())
        events.update(event.kind for event in alarms.take())
        rows.append(((process.truth[0] - setpoints[0]) / gain, valves[0], told[0]))
    return np.array(rows), events


def hunts(rows: Array) -> bool:
    """Whether the valve turned round more than once in the last third of a run."""
    slips = np.diff(rows[-len(rows) // 3 :, 1])
    return bool(np.count_nonzero(np.diff(np.sign(slips[slips != 0]))) > 1)


def main(count: int = 40, first: int = 10_000) -> None:
    print("| Case | Runs | Detuned | Rested | Tripped | Error: geometric mean, worst | Still hunting |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for kind in KINDS:
        outcomes = []
        for seed in range(first, first + count):
            with suppress(InputError):
                (rows, events), (unguarded, _) = run(kind, seed), run(kind, seed, guarded=False)
                told = [events[name] > 0 for name in ("detuned", "stiction", "trip")]
                outcomes.append([abs(rows[:, 0]).mean() / abs(unguarded[:, 0]).mean(), hunts(rows), *told])
        errors, hunting, *tallies = np.transpose(outcomes)
        counts = " | ".join(f"{tally.sum():.0f}" for tally in tallies)
        error = f"{np.exp(np.log(errors).mean()):.2f}, {errors.max():.2f}"
        moves = f"{hunting.sum():.0f}" if kind is sticking_valve else ""
        print(f"| {kind.__name__} | {len(errors)} | {counts} | {error} | {moves} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))

"""Two faults at once, in simulated time: python -m tools.faults.campaign [CASES [FIRST_SEED]]

Each case draws a process, a history, a law and two faults, and is judged by the process's true state.
"""

import multiprocessing
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from nnedge.control.engine import Engine
from nnedge.errors import InputError
from nnedge.records import Path
from tools.faults.kinds import FAULTS
from tools.faults.processes import HISTORIES, LAWS, REST, Design, Process, trained
from tools.faults.world import World

CASES_PER_LAW = 25  # that share one trained engine
HIDDEN_TRAVEL = 10  # %, as much as a healthy valve may stick
WATCHED = 6  # settling times after the second fault


@dataclass(frozen=True)
class Outcome:
    case: str
    harm: str | None
    end: str  # the mode
    exposure: float  # the longest stay past a trip limit, in settling times


def run_case(design: Design, law: str, engine: Engine, paths: tuple[Path, ...], seed: int) -> Outcome:
    rng = np.random.default_rng([seed, 3])
    process = Process(design, seed)
    world = World(process, design.plant(law), engine, paths)
    names = rng.choice(list(FAULTS), 2, replace=False).tolist()
    # The faults strike at rest, or just before or during a change of setpoint.
    step = round(0.7 * design.settling) + 20
    times = [step + round(design.settling * rng.uniform(-0.3, 0.8)) for _ in names]
    past_limit, harm, near, asked, exposure = 0, None, False, 0.0, 0.0
    world.aim(REST + rng.uniform(-1, 1))
    while not harm and world.now < max(times) + WATCHED * process.design.settling:
        if world.now == step:
            world.aim(REST + rng.uniform(-0.45, 0.45) * design.margin)
        if rng.random() < 0.5 / design.settling:
            process.dv = rng.uniform(-0.15, 0.15) * design.margin
        for name, time in zip(names, times, strict=True):
            if world.now == time:
                FAULTS[name](world, rng)
        world.step()
        # A false reading on its setpoint hides everything, until the MV has travelled with no answer.
        asked = world.request[0] if not near or world.now <= min(times) else asked
        near = abs(world.shown - world.supervisor.setpoints[0]) <= max(1.5 * design.count, 1)
        hidden = near and abs(world.request[0] - asked) < HIDDEN_TRAVEL
        beyond = max(abs(truth - REST) for truth in process.truth) > design.margin and not hidden
        past_limit = (
            past_limit + 1
            if beyond and world.beat_at == world.now
            else past_limit * (beyond and world.remote)
        )
        settling = max(design.settling, process.design.settling)
        exposure = max(exposure, past_limit / settling)
        if exposure > 1:
            harm = "past a trip limit"
        elif world.beat_at - world.acted_at > max(settling, 10 + world.watchdog):
            harm = "a stale move"
        elif world.supervisor.trip:
            break
    return Outcome(f"seed {seed}, {law}, {' and '.join(names)}", harm, world.supervisor.mode, exposure)


def setups(first: int) -> Iterator[tuple[Design, str, Engine, tuple[Path, ...]]]:
    for seed in range(first, sys.maxsize):
        rng, design = np.random.default_rng([seed, 4]), Design.random(seed)
        style = HISTORIES[rng.integers(len(HISTORIES))]
        laws = LAWS[:2] if not design.lag else LAWS[:-1] if design.loops > 1 else LAWS
        for law in laws:
            varied = replace(design, safe=Design.random(int(rng.integers(1 << 30))).safe)
            try:
                yield varied, law, *trained(varied, law, style)
            except InputError:
                continue


def _report(queue: "multiprocessing.SimpleQueue[Outcome]", *case: object) -> None:
    queue.put(run_case(*case))  # type: ignore[arg-type]


def main(cases: int = 5000, first: int = 1000) -> None:
    threadpool_limits(1)
    context, ends, harms = multiprocessing.get_context("fork"), Counter[str](), 0
    queue: multiprocessing.SimpleQueue[Outcome] = context.SimpleQueue()
    for number, setup in zip(range(cases // CASES_PER_LAW), setups(first), strict=False):
        for case in range(CASES_PER_LAW):  # a fork is the quickest fresh copy of an engine
            child = context.Process(
                target=_report, args=(queue, *setup, (first + number) * CASES_PER_LAW + case)
            )
            child.start()
            child.join()
            assert not child.exitcode
            outcome = queue.get()
            ends[outcome.end] += 1
            if outcome.harm:
                harms += 1
                print(f"{outcome.harm}: {outcome.case}, {setup[0]}", flush=True)
    print(f"{harms} of {ends.total()} cases did harm. They ended in: {dict(ends)}")
    sys.exit(bool(harms))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Benchmark: the dynamic laws against two PIDs, on each simulated plant or those named.

A score is a PID's integrated absolute error over nnedge's, so higher is better. With --soak, each plant first
spends 100,000 steps at one setpoint, and only the predictive law is scored.
"""

import sys

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.alarms import Alarms
from nnedge.control.cycle import Cycle
from nnedge.control.dynamic.engine import DynamicEngine
from nnedge.records import Array, Situation
from nnedge.sim.loop import Loop
from nnedge.sim.process import Rival
from tools.bench.rivals import PLANTS, play, rival_result

SOAK = 100_000


def control(plant: Plant, state: State, learning: bool) -> Rival:
    engine = DynamicEngine(plant)
    engine.restore(state)
    cycle = Cycle(plant, engine, Alarms())
    number, moves = 0, cycle.limits.resting

    def law(readings: Array | None, loads: Array, setpoints: Array) -> Array:
        nonlocal number, moves
        assert readings is not None
        number += 1
        cycle.finish(number, moves, True, readings, None)
        moves = cycle.decide(Situation(number, readings, loads, moves, setpoints), False).moves
        if learning:
            engine.learn()
        return moves

    return law


def result(
    kind: type[Loop], state: State, soak: int, law: str = "predictive", learning: bool = True, **model: str
) -> tuple[float, float]:
    loop = kind()
    tables = loop.plant.model_dump(exclude_unset=True) | {"control": {"law": law}, "model": model}
    step = control(Plant.model_validate(tables), state, learning)
    idle = kind(steps=4 * soak, seed=1)
    for _ in range(soak):
        idle.advance(step(idle.controlled, idle.disturbances, loop.plant.setpoints))
    return play(loop, step)


def main() -> None:
    soak = SOAK * ("--soak" in sys.argv)
    others = {} if soak else {"inverse": {}, "fixed": {"precision": "fixed"}, "pid": {}}
    print(
        f"{'':12}{'predictive, against':>20}{'travel':>8}{'learning':>10}", *others and ["  against textbook"]
    )
    print(f"{'':12}{'textbook':>10}{'hindsight':>10}{'':8}{'on/off':>10}", *(f"{name:>8}" for name in others))
    for name in [word for word in sys.argv[1:] if word != "--soak"] or PLANTS:
        kind = PLANTS[name]
        engine = DynamicEngine(kind().plant)
        engine.fit(kind().history(), lambda done: None)
        state = engine.state()
        (textbook, _), (hindsight, their_travel) = (
            rival_result(name, rule) for rule in ("textbook", "hindsight")
        )
        (error, travel), (unlearnt, _) = (result(kind, state, soak, learning=on) for on in (True, False))
        errors = [
            result(kind, state, 0, law.replace("fixed", "inverse"), True, **model)[0]
            for law, model in others.items()
        ]
        print(
            f"{name:12}{textbook / error:10.2f}{hindsight / error:10.2f}{travel / their_travel:7.2f}×"
            f"{unlearnt / error:10.2f}",
            *(f"{textbook / other:8.2f}" for other in errors),
            flush=True,
        )


if __name__ == "__main__":
    main()

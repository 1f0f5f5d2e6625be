"""Benchmark: a predictive step against do-mpc's, in closed loop on the same plant, script and horizon.

nnedge's step includes its estimator. do-mpc is given the plant's equations and its true state, and estimates
nothing. Each figure is the mean CPU time of a step, in the quickest of several runs.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from nnedge import Controller
from nnedge.control.dynamic.engine import DynamicEngine
from nnedge.records import Array, Situation
from nnedge.sim.loop import Loop
from nnedge.sim.loops import Exchanger, Reactor
from tools.bench.peers import peer
from tools.bench.timing import compare

HOLDS, TURNS = 3, 3

Step = Callable[[Loop], Array]


def reactor(x: Any, move: Any, loads: Any) -> list[Any]:
    exp = peer("casadi").exp
    reaction, jacket = 7.2e10 * exp(-1e4 / x[1]) * x[0], 0.01 * move * (1 - exp(-700 / move))
    return [(1 - x[0] - reaction) / 60, (200 * reaction - (1 + jacket) * (x[1] - 350)) / 60]


def exchanger(x: Any, move: Any, loads: Any) -> list[Any]:
    """Without its dead time, which would only give do-mpc more states."""
    steam = 190 * 25 ** (move / 100 - 1)
    return [(steam - x[0]) / 6, (x[0] - loads[0] * (x[1] - loads[1])) / 40, (x[1] - x[2]) / 4]


def do_mpc_step(loop: Loop, slopes: Callable[..., list[Any]], output: int, horizon: int) -> Step:
    do_mpc, (reading,), (valve,) = peer("do_mpc"), loop.outputs, loop.moves
    model = do_mpc.model.Model("continuous")
    x, move = model.set_variable("_x", "x", (len(loop.x), 1)), model.set_variable("_u", "move")
    given = model.set_variable("_p", "given", (1 + len(loop.loads), 1))
    model.set_rhs("x", peer("casadi").vertcat(*slopes(x, move, given[1:] if loop.loads else None)))
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = horizon, loop.period
    mpc.settings.supress_ipopt_output()
    error = ((x[output] - given[0]) / reading.span) ** 2
    mpc.set_objective(mterm=error, lterm=error)
    mpc.set_rterm(move=0.1 / valve.span**2)
    mpc.bounds["lower", "_u", "move"], mpc.bounds["upper", "_u", "move"] = valve.range
    values = mpc.get_p_template(1)
    mpc.set_p_fun(lambda now: values)
    mpc.setup()
    mpc.x0, mpc.u0 = np.array(loop.x), np.array([valve.middle])
    mpc.set_initial_guess()

    def step(loop: Loop) -> Array:
        values["_p", 0] = np.r_[loop.setpoints, loop.disturbances]
        return np.asarray(mpc.make_step(np.array(loop.x)).ravel())

    return step


def engine_step(loop: Loop, engine: DynamicEngine) -> Step:
    number, moves = 0, np.array([move.middle for move in loop.moves])

    def step(loop: Loop) -> Array:
        nonlocal number, moves
        number += 1
        moves = engine.decide(
            Situation(number, loop.controlled, loop.disturbances, moves, loop.setpoints)
        ).moves
        return moves

    return step


def controller_step(controller: Controller) -> Step:
    names = [*controller.plant.controlled, *controller.plant.disturbances]

    def step(loop: Loop) -> Array:
        readings = dict(zip(names, loop.controlled.tolist() + loop.disturbances.tolist(), strict=True))
        return np.array([*controller.step(readings, {names[0]: loop.setpoints.item()}).values()])

    return step


def mean_time(loop: Loop, step: Step) -> float:
    spent = 0.0
    for _ in range(HOLDS * loop.hold):
        began = time.thread_time()
        moves = step(loop)
        spent += time.thread_time() - began
        loop.advance(moves)
    return spent / (HOLDS * loop.hold)


def main() -> None:
    warnings.simplefilter("ignore")  # do-mpc lists each of its extras that is absent
    for kind, slopes, output in (Reactor, reactor, 0), (Exchanger, exchanger, 2):
        loop = kind()
        engine, controller = DynamicEngine(loop.plant), Controller(loop.plant)
        engine.fit(loop.history(), lambda done: None)
        controller.fit(loop.history())
        mean_time(kind(), controller_step(controller))
        assert controller.decision and controller.decision.forecast is not None
        horizon = len(controller.decision.forecast)
        turns = [
            [
                mean_time(kind(), step)
                for step in (
                    engine_step(loop, engine),
                    controller_step(controller),
                    do_mpc_step(loop, slopes, output, horizon),
                )
            ]
            for _ in range(TURNS)
        ]
        law, public, theirs = np.min(turns, axis=0)
        name = f"{kind.__name__.lower()}, {horizon} periods ahead"
        compare(f"{name}: the law", law, "do-mpc", theirs, 100)
        compare(f"{name}: Controller", public, "do-mpc", theirs)


if __name__ == "__main__":
    main()

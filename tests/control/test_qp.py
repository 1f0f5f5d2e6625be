"""The QP solver and the steady-state stage, against SciPy."""

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from nnedge.config import Plant
from nnedge.control.goals import Goals
from nnedge.kernel import lib, new, pointer


def solved(hessian, gradient, rows, low, high, softness):
    qp, sizes = new("nn_qp *"), (len(gradient), len(low))
    memory = pointer(np.zeros(lib.nn_qp_lay_out(qp, *sizes, pointer(None))))
    lib.nn_qp_lay_out(qp, *sizes, memory)
    arrays = {"hessian": hessian, "gradient": gradient, "rows": rows, "low": low, "high": high}
    for name, values in (arrays | {"softness": softness}).items():
        getattr(qp, name)[0 : values.size] = values.ravel().tolist()
    return np.array(list(qp.x[0 : sizes[0]])) if lib.nn_qp_solve(qp) else None


@pytest.mark.parametrize("seed", range(40))
def test_it_finds_the_least_cost_with_hard_soft_and_repeated_constraints(seed):
    random = np.random.default_rng(seed)
    n, m = random.integers(1, 7, 2)
    root, gradient = random.normal(size=(n + 1, n)), 5 * random.normal(size=n)
    rows = np.tile(random.normal(size=(m, n)), (2, 1))
    every, hessian = np.vstack([np.eye(n), rows]), root.T @ root + 0.1 * np.eye(n)
    soft = (random.random(len(every)) < 0.4) & (np.arange(len(every)) >= n)
    low, high = [[-1], [1]] * random.random((2, len(every))) + soft * random.normal(size=len(every))
    x = solved(hessian, gradient, rows, low, high, 0.05 * soft)

    def cost(x):
        beyond = (every @ x - np.clip(every @ x, low, high))[soft]
        return x @ hessian @ x / 2 + gradient @ x + beyond @ beyond / 0.1

    def room(x):
        return np.r_[(every @ x - low)[~soft], (high - every @ x)[~soft]]

    best = minimize(cost, np.zeros(n), constraints={"type": "ineq", "fun": room}, tol=1e-12)
    assert room(x).min() > -1e-8
    assert cost(x) < cost(best.x) + 1e-5


def test_a_problem_that_is_not_finite_is_refused():
    one = np.ones(1)
    assert solved(one, np.nan * one, np.empty(0), -one, one, 0 * one) is None


def stage(controlled, manipulated, gains, results):
    tags = {
        "controlled": {f"y{i}": {"range": [-99, 99], **tag} for i, tag in enumerate(controlled)},
        "manipulated": {f"u{i}": {"range": [-1, 1], "safe": 0, **tag} for i, tag in enumerate(manipulated)},
    }
    plant = Plant.model_validate({"process": {"kind": "dynamic", "period": 1}, **tags})
    ranges, tiny = plant.ranges(plant.manipulated.values()), np.full(len(controlled), 1e-9)
    goals = Goals(plant, np.array([tag.get("tolerance", 0.1) for tag in controlled]), ranges, tiny, tiny, 9)
    goals.gains[:], goals.results[:] = gains, results
    for _ in range(30):
        goals.ask(plant.setpoints, 0.5, True)
        assert goals.solve(ranges)
        target = goals.target()
        goals.at[:], goals.results[:] = target.moves, target.results
    return target


@pytest.mark.parametrize("seed", range(30))
def test_the_target_is_the_cheapest_point_that_meets_the_goals(seed):
    random = np.random.default_rng(seed)
    moves = random.integers(2, 7)
    held, limited = random.integers(0, moves), random.integers(1, 4)
    gains, costs = random.normal(size=(held + limited, moves)), random.normal(size=moves)
    feasible = gains @ random.uniform(-0.8, 0.8, moves)
    tags = [{"setpoint": y} for y in feasible[:held]] + [{"limits": [-np.inf, y]} for y in feasible[held:]]
    target = stage(tags, [{"cost": cost} for cost in costs], gains, 0)
    best = linprog(costs, gains[held:], feasible[held:], gains[:held], feasible[:held], (-1, 1))
    assert costs @ target.moves == pytest.approx(best.fun, abs=1e-3)
    assert not (target.yields | target.short).any()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"setpoint": 0}, {"setpoint": 0.8}, 0.4),
        ({"setpoint": 0, "tolerance": 0.3}, {"setpoint": 0.8}, 0.72),
        ({"setpoint": 0, "priority": 7}, {"setpoint": 0.8, "priority": 3}, 0.8),
        ({"setpoint": 0}, {"limits": [0.5, 2]}, 0.5),
        ({"setpoint": 0}, {"limits": [0.5, 2], "priority": 2}, 0),
        ({"setpoint": 0}, {"limits": [0.5, 2], "priority": 2, "trip": [0.3, 9]}, 0.3),
        ({"limits": [-9, -5]}, {"limits": [5, 9], "priority": 2}, -1),
    ],
)
def test_in_a_conflict_the_lesser_goal_gives_way(first, second, expected):
    assert stage([first, second], [{"cost": -1}], 1, 0).moves == pytest.approx([expected], abs=1e-4)


def test_a_spare_actuator_rests_at_its_target():
    target = stage([{"setpoint": 0.5}], [{}, {"target": -0.2}], 1, 0)
    assert target.moves == pytest.approx([0.7, -0.2], abs=1e-4)

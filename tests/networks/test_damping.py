import math

import numpy as np

from nnedge.networks.damping import Damping


def test_it_walks_down_rosenbrocks_valley_and_stops_at_the_bottom():
    def errors(point):
        return np.array([10 * (point[1] - point[0] ** 2), 1 - point[0]])

    def attempt(damping):
        slopes = np.array([[-20 * point[0], 10], [-1, 0]])
        trial = point - np.linalg.solve(slopes.T @ slopes + damping * np.eye(2), slopes.T @ errors(point))
        return errors(trial) @ errors(trial), trial

    point, damping, costs = np.array([-1.2, 1.0]), Damping(1e-3, least=1e-9), [24.2]
    while found := damping.step(costs[-1], attempt):
        point = found[1]
        costs.append(found[0])
    np.testing.assert_allclose(point, [1, 1])
    assert len(costs) < 60 and all(np.diff(costs) < 0)


def test_a_cost_that_is_not_a_number_is_a_failed_step():
    damping = Damping(1.0, least=0.1)
    assert damping.step(1.0, lambda value: (math.nan, value)) is None
    assert damping.step(1.0, lambda value: (0.5 if value > 10 else math.inf, value)) == (0.5, 16)
    assert damping.value == 4

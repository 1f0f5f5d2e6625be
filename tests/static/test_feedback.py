"""At one setpoint the moves mirror an unmeasured load, which must teach nothing about the gain."""

import numpy as np
import pytest

from nnedge import Controller
from nnedge.records import Recording
from tests.control.bench import plant_of


@pytest.mark.parametrize(("size", "pace"), [(2, 4), (4, 6), (20, 20)])
def test_a_setpoint_change_under_a_cycling_load_is_not_overdone(size, pace):
    random, controller = np.random.default_rng(3), Controller(plant_of())
    moves, loads = random.uniform(30, 70, (500, 1)), random.uniform(10, 30, (500, 1))
    controller.fit(Recording(random.normal(2 * moves + loads, 0.1), moves, loads))
    readings, misses = {"d": 20.0}, []
    for part in range(510):
        setpoint = 120 + 15 * (part // 100 % 2)
        result = 2 * controller.step(readings, {"y": setpoint})["u"] + 20 + size * np.sin(part / pace)
        controller.learn()
        readings["y"] = random.normal(result, 0.1)
        misses.append(abs(result - setpoint))
    assert max(misses[30:]) < 5

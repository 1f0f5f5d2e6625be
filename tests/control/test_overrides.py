"""The fallback PID, on a unit with a limit that has no loop of its own."""

import numpy as np
import pytest

from nnedge.config.control import Gains
from nnedge.control.dynamic.pid import PidLaw
from nnedge.records import Situation
from tests.control.test_goals import GAINS, INF, plant

LOOPS = {
    "a": Gains(controls="y", gain=0.5, integral_time=8),
    "b": Gains(controls="z", gain=0.5, integral_time=8),
}


@pytest.mark.parametrize("loops", ["a", "ab"])
@pytest.mark.parametrize(
    ("z", "y_ends", "z_ends"),
    [
        ({"limits": [-INF, 10]}, 12.5, 10),
        ({"limits": [24, 90]}, 30, 24),
        ({"limits": [-INF, 17]}, 20, 16),
        ({"limits": [-INF, 10], "priority": 2}, 20, 16),
    ],
)
def test_a_limit_takes_the_actuator_of_a_loop_that_ranks_no_higher(loops, z, y_ends, z_ends):
    law = PidLaw(plant(z=z), {name: LOOPS[name] for name in loops}, GAINS)
    values, moves, held = np.zeros(2), np.zeros(2), np.array([False, True]) if "b" in loops else None
    for row in range(400):
        situation = Situation(row, values, np.zeros(0), moves, np.array([20, np.nan]), held=held)
        moves = law.move(situation, 0) * [1, 0]
        values = values + (GAINS @ moves - values) / 8
    assert values == pytest.approx([y_ends, z_ends], abs=0.05)

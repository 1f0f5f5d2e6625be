import numpy as np

from nnedge.config import Plant
from nnedge.control.guards.sensors import Validator


def test_plain_noise_is_seldom_taken_for_a_jump_at_the_start():
    plant = Plant.model_validate(
        {
            "process": {"kind": "dynamic", "period": 1},
            "controlled": {"y": {"range": [0, 100], "setpoint": 50}},
            "manipulated": {"u": {"range": [0, 100], "safe": 0}},
        }
    )

    def warns(readings):
        validator = Validator(plant, [0.1])
        return any(validator.frame(0, [value], np.zeros(1)).problems for value in readings)

    assert sum(map(warns, np.random.default_rng(0).normal(50, 0.25, (100, 60)).tolist())) < 15
    assert warns([50, 55, 50])

from collections import deque

import numpy as np

from nnedge import Controller
from nnedge.config import Plant
from nnedge.control.guards.sensors import Validator
from nnedge.records import Recording
from tests.control.dynamic import rig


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

    assert sum(map(warns, np.random.default_rng(0).normal(50, 0.25, (100, 60)).tolist())) < 2
    assert warns([50, 55, 50])


def test_an_inverse_response_after_a_long_dead_time_is_no_jump_but_a_spike_at_rest_is():
    random, pipe, lagged = np.random.default_rng(0), deque([50.0] * 8), 50.0

    def answer(move):
        nonlocal lagged
        pipe.append(move)
        gap = pipe.popleft() - lagged
        lagged += gap / 8
        return lagged - 0.4 * gap + random.normal(0, 0.05)

    moves = random.uniform(30, 70, 20).repeat(40)
    readings = np.array([50, *map(answer, moves)])
    controller = Controller(rig.plant())
    controller.fit(Recording(readings[:-1, None], moves[:, None], np.empty((len(moves), 0))))
    reading = readings[-1]
    for setpoint in np.repeat([50, 65, 40, 60, 60], 100):
        reading = answer(controller.step({"heat": reading}, {"heat": setpoint})["valve"])
        assert controller._pipeline.frame.status == ["good"]
    for spike in 3, 0:
        controller.step({"heat": reading + spike}, {"heat": 60})
    assert "jumped" in controller.events()[-1].message

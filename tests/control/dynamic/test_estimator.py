import numpy as np
import pytest

from nnedge import Controller
from tools.random_plants import CV_UNIT, random_plant


@pytest.mark.parametrize("stop", [0.0, 100.0])
@pytest.mark.parametrize("seed", [67, 199])
def test_a_start_with_an_integrators_valve_at_a_stop_is_not_taken_for_a_lasting_load(seed, stop):
    process = random_plant(seed)(steps=10**9)
    assert process.design.integrating
    controller, move, errors = Controller(process.plant), stop, []
    controller.fit(process.history())
    names, setpoint = [*process.plant.controlled, *process.plant.disturbances], process.truth.item()
    for _ in range(400):
        readings = dict(zip(names, [*process.controlled, *process.disturbances], strict=True))
        move = controller.step(readings | {"u0": move}, {"y0": setpoint})["u0"]
        process.advance(np.array([move]))
        errors.append(abs(process.truth.item() - setpoint))
    assert np.mean(errors[200:]) < 0.03 * CV_UNIT and not controller.decision.fallback

"""The PID with the user's gains, and the single neuron."""

import numpy as np
import pytest

from nnedge.config.control import Gains
from nnedge.control.dynamic.engine import DynamicEngine
from nnedge.control.dynamic.neuron import REACH
from nnedge.control.dynamic.pid import Pid
from tests.control.dynamic.rig import Rig, plant

GAINS = {"gain": 1.0, "integral_time": 20.0}


def test_a_pid_computes_the_standard_form():
    pid = Pid(Gains(gain=2.0, integral_time=20.0, derivative_time=16.0, setpoint_weight=0.5), period=2.0)
    assert pid.move(10, 10, 30, True) == pytest.approx(30)
    proportional, integral, derivative = 2 * (0.5 * 4 - 1), 2 * 3 / 10, -2 * 8 * 1 / (1 + 8 / 8)
    assert pid.move(11, 14, 30, True) == pytest.approx(30 + proportional + integral + derivative)


def test_only_given_gains_spare_the_pid_a_model():
    assert not DynamicEngine(plant({"law": "pid"})).ready
    rig = Rig("pid", control={"pid": {"valve": GAINS}}, fitted=False, learning=True)
    assert rig.engine.ready
    errors, _ = rig.run(200, 60)
    assert np.abs(errors[-50:]).max() < 0.2


@pytest.mark.parametrize(
    ("control", "valve", "message"),
    [
        ({"pid": {"valv": GAINS}}, {}, "did you mean 'valve'"),
        ({"pid": {"valve": GAINS | {"controls": "Heat"}}}, {}, "did you mean 'heat'"),
        ({"pid": {"valve": GAINS | {"gain": 0}}}, {}, "gain cannot be 0"),
        ({"pid": {"valve": GAINS}}, {"gain_sign": {"heat": -1}}, "contradicts"),
        ({"law": "neuron"}, {}, "gain_sign"),
    ],
)
def test_unusable_settings_are_refused(control, valve, message):
    with pytest.raises(ValueError, match=message):
        plant(control, **valve)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_neuron_halves_its_error_from_the_default_gains(sign):
    rig = Rig("neuron", fitted=False, learning=True, gain_sign={"heat": sign})
    rig.tank.gain = sign
    first = rig.script(3)[0]
    rig.script(21)
    assert rig.script(6)[0] < first / 2


def test_the_neuron_calms_gains_that_oscillate():
    control = {"pid": {"valve": {"gain": 5.0, "integral_time": 10.0}}}
    fixed, adaptive = (Rig("neuron", control=control, fitted=False, learning=on) for on in (False, True))
    adaptive.script(6)
    assert adaptive.script(6)[0] < fixed.script(6)[0] / 2


def test_the_neuron_adapts_only_when_it_is_told_to_learn():
    rig = Rig("neuron", fitted=False, gain_sign={"heat": 1})
    first = rig.engine.state()["neuron"]["weights"].copy()
    rig.script(12)
    assert (rig.engine.state()["neuron"]["weights"] == first).all()


def test_the_neuron_keeps_its_weights_within_bounds_and_over_a_restart():
    rig = Rig("neuron", fitted=False, learning=True, gain_sign={"heat": 1})
    first = rig.engine.state()["neuron"]["weights"]
    rig.tank.gain, rig.tank.noise = 0.0, 0.0
    rig.script(60)
    state = rig.engine.state()
    assert (first < state["neuron"]["weights"]).all() and (state["neuron"]["weights"] <= REACH * first).all()
    restored = Rig("neuron", fitted=False, gain_sign={"heat": 1}).engine
    restored.restore(state)
    assert (restored.state()["neuron"]["weights"] == state["neuron"]["weights"]).all()

import numpy as np
import pytest

from nnedge import Controller
from nnedge.sim.loops import LOOPS
from tools.bench.rivals import play


@pytest.mark.parametrize("name", LOOPS)
def test_nnedge_beats_the_optimised_pid_with_at_most_twice_its_travel(name):
    loop, twin = LOOPS[name](), LOOPS[name]()
    plant, controller = loop.plant, Controller(loop.plant)
    controller.fit(loop.history())

    def law(readings, loads, setpoints):
        tags = dict(zip([*plant.controlled, *plant.disturbances], [*readings, *loads], strict=True))
        moves = controller.step(tags, dict(zip(plant.controlled, setpoints, strict=True)))
        controller.learn()
        return np.array([*moves.values()])

    (error, travel), (their_error, their_travel) = play(loop, law), play(twin, twin.rival())
    assert their_error > 1.05 * error and travel < 2 * their_travel


def test_equal_seeds_give_equal_scripts_and_wear_is_told_once():
    loops = [LOOPS["exchanger"](300, seed) for seed in (0, 0, 1)]
    told = [[loop.advance(np.array([60.0])) for _ in range(400)] for loop in loops]
    assert [step for step, words in enumerate(told[0], 1) if words] == [100]
    assert loops[0].controlled == loops[1].controlled != loops[2].controlled

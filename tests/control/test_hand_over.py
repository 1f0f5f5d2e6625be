"""One thread controls while another learns, as under `nnedge run`. tools/sanitize.sh runs this under TSan."""

import os
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from nnedge.control.build import build_engine
from nnedge.records import Recording, Sample, Situation
from nnedge.sim.catalogue import PROCESSES

STEPS = 300 * int(os.environ.get("EFFORT", 1))


@pytest.mark.parametrize(
    ("name", "law", "precision"),
    [("rebar", "predictive", "float"), ("rebar", "inverse", "fixed"), ("exchanger", "predictive", "float")],
)
def test_control_goes_on_while_another_thread_learns_and_saves(name, law, precision):
    process = PROCESSES[name](STEPS)
    plant, whole = process.plant, process.history()
    history = Recording(whole.controlled[:900], whole.manipulated[:900], whole.disturbances[:900])
    control = plant.control.model_copy(update={"law": law})
    model = plant.model.model_copy(update={"precision": precision})
    engine = build_engine(plant.model_copy(update={"control": control, "model": model}))
    engine.fit(history, lambda done: None)
    finished, learning, events = Event(), Event(), []

    def learn():
        while not finished.is_set():
            learning.set()
            events.extend(engine.learn())
            engine.state()

    low, high = plant.ranges(plant.manipulated.values())
    moves = whole.manipulated[-1]
    with ThreadPoolExecutor() as pool:
        learner = pool.submit(learn)
        try:
            for number in range(STEPS):
                assert learning.wait(60), learner.exception(0)  # so that each step overlaps a round
                learning.clear()
                before, conditions, setpoints = process.controlled, process.disturbances, process.setpoints
                moves = engine.decide(Situation(number, before, conditions, moves, setpoints)).moves
                assert np.all((low <= moves) & (moves <= high))
                process.advance(moves)
                result = process.controlled if plant.process.kind == "static" else before
                engine.observe(Sample(number, result, moves, conditions, setpoints))
        finally:
            finished.set()
    learner.result()
    assert name != "rebar" or "weight-switch" in {event.kind for event in events}

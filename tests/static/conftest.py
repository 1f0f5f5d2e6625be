import pytest

from nnedge.control.static.engine import StaticEngine
from tools.bench.lines import altered


@pytest.fixture(scope="session")
def engine_for():
    """A newly trained engine for a line, a law and changes to plant.toml. Like ones share a fit."""
    states = {}

    def make(line, law="predictive", **tables):
        engine = StaticEngine(altered(line.plant, {"control": {"law": law}}, tables))
        key = line, law, repr(tables.get("model"))
        if key not in states:
            engine.fit(line().history(), lambda done: None)
            states[key] = engine.state()
        engine.restore(states[key])
        return engine

    return make

"""One ordinary run is history enough to follow another program, with another load."""

import pytest

from tools.bench import batches


@pytest.mark.parametrize(("kind", "most"), [(batches.Kiln, 1.1), (batches.Reactor, 0.6)])
def test_a_program_is_followed_beside_the_best_pid(kind, most):
    vessel, load = batches.case(kind, 0)
    rows = batches.scored(vessel, batches.trained(vessel, 0), load, 0)
    error, travel = batches.figures(rows) / batches.best_pid(vessel, load, 0)
    assert error < most and travel < 1


def test_one_firing_shows_that_a_kiln_radiates():
    kiln, _ = batches.case(batches.Kiln, 1)
    assert batches.heating_time(kiln, batches.trained(kiln, 1)) == pytest.approx(1, abs=0.1)


def test_cooling_that_one_batch_used_little_is_still_used():
    reactor, load = batches.case(batches.Reactor, 3003)
    assert batches.scored(reactor, batches.trained(reactor, 3003), load, 3003)[:, 1].max() < 1


def test_a_lag_whose_end_was_never_seen_is_controlled_as_briskly_as_an_integrator():
    scales = batches.trained(batches.case(batches.Reactor, 2)[0], 2)._pipeline.engine._trained.scales
    (part,) = scales.model.parts
    assert not part.integrating and scales.settling[0] < part.slowest / 4


def test_opposed_valves_do_not_take_turns_to_chase_noise(monkeypatch):
    def travel(seed):
        reactor, load = batches.case(batches.Reactor, seed)
        return batches.figures(batches.scored(reactor, batches.trained(reactor, seed), load, seed))[1]

    seeds = 4003, 4004, 4005  # one reactor's fit, and so its saving, varies with the processor's rounding
    calm = sum(map(travel, seeds))
    monkeypatch.setattr("nnedge.control.dynamic.horizon.KEEN", 1e9)
    assert calm < 0.8 * sum(map(travel, seeds))

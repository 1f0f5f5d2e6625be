"""The C model's derivatives against finite differences, and what its structure promises."""

from dataclasses import replace

import numpy as np
import pytest

from nnedge.kernel import NULL, Struct, lib, pointer
from nnedge.models.dynamic import ProcessModel
from nnedge.models.dynamic.response import KINDS, LOAD, Response
from nnedge.models.dynamic.units import wiring

INPUTS, MOVES, UNITS = 8, 2, 3


def random_response(rng, kind, integrating=False):
    paths = 7
    features = 2 + 6 + MOVES + UNITS * (kind == "elman")
    return Response(
        *(MOVES, np.array([0, 1, 7, 3, 4, 5, 2], np.int32), rng.normal(size=paths), rng.uniform(1, 2, paths)),
        *(5.0, 2.0, kind, integrating),
        pace=3.0,
        core=np.array([0.1, -3, 0.3]),
        delay=rng.uniform(0.1, 0.9, paths) + rng.integers(4, size=paths),
        rate=-rng.uniform(0.3, 2, paths),
        gain=rng.normal(size=paths) / 3,
        lead=rng.normal(size=paths) / 3,
        valves=rng.normal(size=(MOVES, 5)) / 3,
        sensor=rng.normal(size=7) / 3,
        network=rng.normal(size=(UNITS, features + 4)) / 4 - (kind == "rbf") * np.eye(features + 4)[-4],
    )


@pytest.mark.parametrize("integrating", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_derivatives_by_weights_and_first_state(kind, integrating):
    rng = np.random.default_rng(0)
    response, inputs = random_response(rng, kind, integrating), 2 * rng.normal(size=(40, INPUTS))
    size = len(response.weights)
    point = np.append(response.weights, rng.normal(size=response.states) / 5)

    def run(point, jacobian=None):
        return response.with_weights(point[:size]).run(point[size:].copy(), inputs, 2, jacobian)

    jacobian = np.empty((38, len(point)))
    run(point, jacobian)
    jacobian[:, :size] *= response.chain
    numeric = np.transpose([run(point + h) - run(point - h) for h in 1e-6 * np.eye(len(point))]) / 2e-6
    np.testing.assert_allclose(jacobian, numeric, atol=1e-5, rtol=1e-4)


def random_model(rng, kind):
    parts = random_response(rng, kind), random_response(rng, kind, integrating=True)
    return ProcessModel(parts, np.zeros(INPUTS), np.ones(INPUTS), np.zeros(0), np.zeros(0), np.zeros(0))


@pytest.mark.parametrize("kind", KINDS)
def test_steps_match_a_run_and_carry_directions(kind):
    rng, rows, directions = np.random.default_rng(1), 25, 37
    model = random_model(rng, kind)
    inputs, levers = rng.normal(size=(rows, INPUTS)), rng.normal(size=(rows, MOVES))
    first = rng.normal(size=model.states) / 5
    d_first = rng.normal(size=(model.states + 2 * MOVES, directions))

    def roll(state, table, count, d_state):
        y, by_state = np.empty(2), np.empty((2, model.states))
        for row in range(model.memory, rows):
            lib.nn_process_step(
                model.handle, pointer(state), pointer(table[row]), count, d_state, pointer(levers[row])
            )
        lib.nn_process_output(model.handle, pointer(state), pointer(y), pointer(by_state))
        return y, by_state

    y, by_state = roll(first.copy(), inputs, directions, pointer(d_last := d_first.copy()))
    part, longer = model.parts[0], np.vstack([inputs, inputs[:1]])
    assert y[0] == pytest.approx(part.run(first[: part.states].copy(), longer, model.memory)[-1])
    for d in 0, 31, 36:
        d_state, d_offsets, d_gains = np.split(d_first[:, d], [model.states, model.states + MOVES])
        moved = inputs + 1e-7 * np.pad(d_offsets + levers * d_gains, ((0, 0), (0, INPUTS - MOVES)))
        numeric = (roll(first + 1e-7 * d_state, moved, 0, NULL)[0] - y) / 1e-7
        np.testing.assert_allclose(by_state @ d_last[: model.states, d], numeric, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_forecast_matches_a_run_and_has_its_slopes(kind):
    rng, steps, level_from, knots = np.random.default_rng(4), 20, 6, 3
    model, points = random_model(rng, kind), np.array([2, 9, steps - 1], np.int32)
    basis = np.vstack([np.zeros(knots), rng.normal(size=(level_from + 1, knots))])
    inputs, first = (
        rng.normal(size=(len(basis) + model.memory - 1, INPUTS)),
        rng.normal(size=model.states) / 5,
    )

    def forecast(plan, slopes=None):
        table = inputs.copy()
        table[model.memory :, :MOVES] += basis[1:] @ plan
        table, y = np.pad(table, ((0, steps - level_from), (0, 0)), "edge"), np.empty((steps, 2))
        work = np.empty(lib.nn_process_forecast_work(model.handle, knots))
        course = Struct(
            "nn_course", steps=steps, level_from=level_from, rows=table[model.memory :], work=work
        )
        course.set(knots=knots, basis=basis, point_steps=points)
        lib.nn_process_forecast(model.handle, pointer(first), course.c, pointer(y), pointer(slopes), 0)
        return y, table

    y, table = forecast(np.zeros((knots, MOVES)), slopes := np.empty((len(points), 2, knots * MOVES)))
    part = model.parts[0]
    np.testing.assert_allclose(y[:, 0], part.run(first[: part.states].copy(), table, model.memory)[1:])
    numeric = [forecast(h.reshape(knots, MOVES))[0] - y for h in 1e-7 * np.eye(knots * MOVES)]
    np.testing.assert_allclose(slopes, np.stack(numeric, axis=2)[points] / 1e-7, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_at_rest_stays_there(kind):
    rng = np.random.default_rng(2)
    response, row = random_response(rng, kind), rng.normal(size=INPUTS)
    held = np.tile(row, (200, 1))
    assert response.rest(row)[LOAD] == 0
    np.testing.assert_allclose(response.run(response.rest(row), held), response.settled(row), atol=1e-6)
    np.testing.assert_allclose(response.run(response.rest(row, 9.0), held), 9.0, atol=1e-6)


@pytest.mark.parametrize("delay", [1e30, -1e30, np.inf, np.nan])
def test_the_dead_time_of_a_diverged_fit_reads_only_the_given_rows(delay):
    rng = np.random.default_rng(3)
    response, inputs = random_response(rng, "mlp"), rng.normal(size=(30, INPUTS))
    wild, tame = (replace(response, delay=np.full(7, d)) for d in (delay, 40.0 * (delay > 0)))
    assert np.array_equal(*(r.run(np.zeros(r.states), inputs) for r in (wild, tame)))


@pytest.mark.parametrize("seed", range(20))
def test_wired_units_forget_any_first_state(seed):
    rng = np.random.default_rng(seed)
    response, row = random_response(rng, "mlp"), rng.normal(size=INPUTS)
    response = replace(response, network=3 * response.network * wiring(response))
    end = response.run(
        10 * rng.normal(size=response.states) * (np.arange(10) != LOAD), np.tile(row, (9000, 1))
    )
    assert end[-1] == pytest.approx(response.settled(row), abs=1e-6)

"""Fit candidate responses for one controlled tag, and choose by their free run over held-out rows."""

import os
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nnedge.models.dynamic.fitting import Data, Fit, Prior, evaluate, first_states, improve, independent_rows
from nnedge.models.dynamic.guess import guesses, sketch
from nnedge.models.dynamic.response import Response
from nnedge.records import Array


def E(name, default):
    return float(os.environ.get(name, default))


VALVE_KNOTS, SENSOR_KNOTS, UNITS = int(E("VK", 7)), int(E("SK", 17)), int(E("U", 6))
LOG = []


@dataclass(frozen=True)
class Choice:
    final: Fit  # fitted on every row
    tested: Fit  # the same candidate, fitted without the held-out rows
    linear: Fit
    data: Data
    held_out: NDArray[np.bool_]


def prior_for(linear: Response, response: Response, longest_delay: float) -> Prior:
    at = response.spans
    mean, spread = np.zeros((2, len(response.weights)))
    mean[: len(linear.weights)] = linear.weights
    size = max(1, np.abs(linear.gain).max())
    mean[at["lead"]] = 0
    spread[:] = 3
    spread[0] = spread[at["gain"]] = 3 * size
    spread[at["lead"]] = 2 * size
    spread[at["delay"]] = 1 + longest_delay
    spread[at["valves"]] = spread[at["sensor"]] = E("C0", 3)
    network = spread[at["network"]].reshape(response.network.shape)
    network[:] = E("WI", 1)
    network[:, -3:] = E("WD", 0.3), E("WR", 0.5), E("WR", 0.5)
    precision = np.diag(spread**-2)
    knots = response.valves.shape[1]
    curves = [(at["valves"].start + knots * move, knots) for move in range(response.moves)]
    for first, knots in [*curves, (at["sensor"].start, len(response.sensor))]:
        if knots:
            bends = np.diff(np.eye(knots), axis=0)
            precision[first : first + knots, first : first + knots] += (
                bends.T @ bends * (knots - 1) / E("C1", 2) ** 2
            )
    return Prior(mean, precision, longest_delay)


def fitted(
    start: Fit, linear: Response, data: Data, longest: float, rounds: int, rows: float | None = None
) -> Fit:
    prior = prior_for(linear, start.response, longest)
    rows = rows or max(E("MINR", 50), E("RM", 1) * independent_rows(start.surprise[data.used]))
    return improve(start, data, prior, np.ones(len(prior.mean), bool), rounds, rows, E("TOL", 2e-3))


def rms(error: Array) -> float:
    return float(np.sqrt(np.mean(error**2)))


def search(data: Data, blank: Response, rng: np.random.Generator) -> Choice:
    count, paths = len(data.output), len(blank.columns)
    longest = min(count // 6, 2000)
    delays = np.full((2, paths), [[0], [longest]])
    sketches = [sketch(data, blank, delays, memory) for memory in (count / 20, max(3, count / 500))]
    skip = int(min(s.delay[s.share.argmax()] for s in sketches))
    stretches = [
        slice(rows.start + min(skip, (rows.stop - rows.start) // 2), rows.stop) for rows in data.stretches
    ]
    usable = np.zeros(count, bool)
    for rows in stretches:
        usable[rows] = True
    held_out = usable & (np.arange(count) * 16 // count % 4 == 3)
    whole = replace(data, stretches=stretches, used=usable)
    data = replace(whole, used=usable & ~held_out)

    def score(fit: Fit) -> float:
        return rms(fit.surprise[held_out])

    starts = [evaluate(g, first_states(g, data), data) for s in sketches for g in guesses(blank, s)]
    fits = [fitted(fit, fit.response, data, longest, 8, count / 10) for fit in starts]
    fits.sort(key=lambda fit: rms(fit.surprise[data.used]))
    linears = []
    for integrating in (False, True):
        best = [f for f in fits if f.response.integrating == integrating][: 2 - integrating]
        best = [fitted(f, f.response, data, longest, 30) for f in best]
        linears.append(min(best, key=lambda fit: rms(fit.surprise[data.used])))
    ramp = linears[1].response
    main = np.argmax(np.abs(ramp.lead[: ramp.moves]) + np.abs(ramp.gain[: ramp.moves]))
    real = (
        np.exp(-ramp.rate[main]) * (abs(ramp.gain[main]) + abs(ramp.lead[main]))
        < abs(ramp.gain[main]) * count / 30
    )
    linear = linears[int(real and score(linears[1]) < 1.05 * score(linears[0]))]
    base = linear.response

    def grown(fit: Fit, **blocks: Array) -> Fit:
        fit = replace(fit, response=replace(fit.response, **blocks))
        return fitted(fitted(fit, base, data, longest, 15), base, data, longest, int(E("R", 40)))

    def units() -> Array:
        network = rng.normal(size=(UNITS, 6 + paths + blank.moves)) * 0.7
        network[:, -3:] = 0
        return network

    valves, sensor = np.zeros((blank.moves, VALVE_KNOTS)), np.zeros(SENSOR_KNOTS)
    c = {"lin": linear, "v": grown(linear, valves=valves), "s": grown(linear, sensor=sensor)}
    c["vs"] = grown(linear, valves=valves, sensor=sensor)
    for name in ("lin", "v", "s", "vs"):
        c[name + "n"] = grown(c[name], network=units())
    tested = min(c.values(), key=lambda f: score(f) * (1 + 0.02 * np.sqrt(len(f.response.weights))))
    LOG.append((c, held_out, lambda f: fitted(f, base, whole, longest, 30), [score(f) for f in linears]))
    return Choice(fitted(tested, base, whole, longest, 30), tested, linear, whole, held_out)

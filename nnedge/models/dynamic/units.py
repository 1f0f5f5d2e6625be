"""A response's hidden units: how they are wired, and where new ones start."""

from dataclasses import replace

import numpy as np

from nnedge.models.dynamic.data import Data, Fit, Mask
from nnedge.models.dynamic.response import BIAS, EFFECTS, LAGS, Response
from nnedge.networks.competitive import place_units
from nnedge.records import Array

CORE_FEATURES = 2  # the level and the slope


def wiring(response: Response) -> Mask:
    """The weights that keep the drive a function of the inputs alone.

    Even units do not see the core, and odd ones change only its rates. Each set of inputs then has one
    steady state, so the model cannot latch. Radial units and contexts cannot be blinded like this.
    """
    wired = np.ones(response.network.shape, bool)
    if response.kind == "mlp" and wired.size:
        wired[::2, :CORE_FEATURES] = False
        wired[1::2, BIAS - EFFECTS] = False
    return wired


def with_units(fit: Fit, data: Data, count: int, rng: np.random.Generator) -> Fit:
    """The same model with `count` units in all. The new ones have no effect yet."""
    response = fit.response
    old, plain = len(response.network), CORE_FEATURES + response.watched + response.moves
    contexts = count if response.kind == "elman" else 0
    network = np.zeros((count, plain + contexts + 1 + EFFECTS))
    if old:
        network[:old, : plain + response.contexts] = response.network[:, : -1 - EFFECTS]
        network[:old, -1 - EFFECTS :] = response.network[:, -1 - EFFECTS :]
    if response.kind == "rbf":
        centres, widths = place_units(_features(fit, data), count - old, int(rng.integers(1 << 30)))
        network[old:, :-EFFECTS] = np.column_stack([centres, -2 * np.log(2.5 * widths)])
    else:
        network[old:, :-EFFECTS] = rng.normal(scale=0.7, size=network[old:, :-EFFECTS].shape)
        network[old:, plain : plain + contexts] /= count
    network[old:] *= wiring(replace(response, network=network))[old:]
    starts = np.pad(fit.starts, ((0, 0), (0, contexts - response.contexts)))
    return replace(fit, response=replace(response, network=network), starts=starts)


def _features(fit: Fit, data: Data) -> Array:
    """About what the units see, at some 200 points along a free run."""
    response, points = fit.response, []
    every = 1 + len(data.output) // 200
    for start, (inputs, first, _) in zip(fit.starts, data.runs(), strict=True):
        state = start.copy()
        for row in range(first, len(inputs), every):
            response.run(state, inputs[: row + every], row)
            lags = state[LAGS : LAGS + response.watched]
            points.append([*state[:CORE_FEATURES] * [1, response.pace], *lags, *np.zeros(response.moves)])
    return np.array(points)

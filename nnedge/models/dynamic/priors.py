"""What a response's weights are likely to be before a recording is seen."""

from dataclasses import dataclass

import numpy as np

from nnedge.models.dynamic.data import Mask
from nnedge.models.dynamic.response import BIAS, DAMPING, EFFECTS, STIFFNESS, Response
from nnedge.records import Array


@dataclass(frozen=True)
class Prior:
    mean: Array
    precision: Array  # a matrix
    free: Mask  # the weights that may change at all
    longest_delay: float


def fresh(response: Response, usual: Response, free: Mask, longest_delay: float) -> Prior:
    """Near the linear response `usual`, with gentle curves and weak units."""
    at = response.spans
    first = dict(zip(usual.columns.tolist(), range(len(usual.columns)), strict=True))
    usual = usual.of(np.array([first.get(column, 0) for column in response.columns.tolist()]))
    usual.rate[response.second], usual.gain[response.second] = response.rate[response.second], 0
    mean = np.pad(usual.weights, (0, len(free) - len(usual.weights)))
    spread = np.full(len(free), 2.0)
    spread[BIAS] = spread[at["gain"]] = spread[at["lead"]] = 2 * max(1, np.abs(usual.gain).max())
    spread[at["delay"]] = 3 + usual.delay + usual.pace
    spread[at["valves"]] = spread[at["sensor"]] = 3
    if len(response.network):
        # The linear path is all that is left outside the region seen, so the units must not take it over.
        mean[at["gain"]], spread[at["gain"]] = response.gain, 0.3 * np.abs(response.gain) + 0.03
        units = spread[at["network"]].reshape(response.network.shape)
        units[:, :-EFFECTS], units[:, -EFFECTS:] = 1, (0.3, 0.5, 0.5)
    precision = np.diag(spread**-2) + _smoothness(response, 2)
    return Prior(np.where(free, mean, response.weights), precision, free, longest_delay)


def worn(response: Response, longest_delay: float, apart: float = 1.0) -> Prior:
    """Near the response itself. Wear changes gains readily, lags and curves less so, and units least.

    The paths' gains tend to change together, and so do their dead times. `apart` scales all else.
    """
    at, size = response.spans, np.abs(response.gain).max()
    spread = np.full(len(response.weights), 0.03)
    spread[[BIAS, STIFFNESS, DAMPING]] = 0.5 * size, 0.3, 0.1
    spread[at["delay"]] = 1 + 0.1 * response.delay
    spread[at["rate"]] = 0.1
    spread[at["gain"]] = 0.3 * np.abs(response.gain) + 0.01 * size
    spread[at["lead"]] = 0.2 * np.abs(response.lead) + 0.01 * size
    spread[at["valves"]] = spread[at["sensor"]] = 1
    free = np.ones(len(spread), bool)
    free[at["network"]], free[at["rate"]] = response.network.ravel() != 0, response.rate != 0  # as trained
    spread[1:] *= apart
    together = np.zeros((2, len(spread)))
    together[0, at["gain"]], together[0, at["lead"]] = 0.4 * response.gain, 0.4 * response.lead
    together[1, at["delay"]] = 0.5 * (1 + response.delay)
    precision = np.linalg.inv(np.diag(spread**2) + together.T @ together) + _smoothness(response, 0.5)
    return Prior(response.weights, precision, free, longest_delay)


def settled(response: Response) -> Prior:
    """The weights as they are: none may change."""
    size = len(response.weights)
    return Prior(response.weights, np.zeros((size, size)), np.zeros(size, bool), response.memory)


def _smoothness(response: Response, wander: float) -> Array:
    """The precision of curves whose log slope wanders by that much from end to end."""
    precision = np.zeros((len(response.weights),) * 2)
    indices = np.arange(len(precision))
    valves = indices[response.spans["valves"]].reshape(response.moves, -1)
    for knots in (*valves, indices[response.spans["sensor"]]):
        bends = np.diff(np.eye(len(knots)), axis=0)
        precision[np.ix_(knots, knots)] = bends.T @ bends * len(bends) / wander**2
    return precision

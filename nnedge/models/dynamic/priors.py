"""What a response's weights are likely to be before a recording is seen."""

import numpy as np

from nnedge.models.dynamic.response import BIAS, Response
from nnedge.models.dynamic.units import EFFECTS
from nnedge.records import Array
import os
def E(name, default): return float(os.environ.get(name, default))


def fresh_prior(usual: Response, response: Response, longest_delay: float) -> tuple[Array, Array]:
    """The mean and precision of a response near the linear `usual`, with gentle curves and weak units."""
    at = response.spans
    mean = np.zeros(len(response.weights))
    mean[: len(usual.weights)] = usual.weights
    spread = np.full(len(mean), 2.0)
    spread[BIAS] = spread[at["gain"]] = spread[at["lead"]] = 2 * max(1, np.abs(usual.gain).max())
    spread[at["delay"]] = 1 + longest_delay
    spread[at["valves"]] = spread[at["sensor"]] = E("C0", 3)
    if len(response.network):
        units = spread[at["network"]].reshape(response.network.shape)
        units[:, :-EFFECTS], units[:, -EFFECTS:] = 1, (0.3, 0.5, 0.5)
    return mean, np.diag(spread**-2) + smoothness(response) / E("C1", 2)**2


def smoothness(response: Response) -> Array:
    """The precision of curves whose log slope wanders by about 1 from end to end."""
    precision = np.zeros((len(response.weights),) * 2)
    indices = np.arange(len(precision))
    valves = indices[response.spans["valves"]].reshape(response.moves, -1)
    for knots in (*valves, indices[response.spans["sensor"]]):
        bends = np.diff(np.eye(len(knots)), axis=0)
        precision[np.ix_(knots, knots)] = bends.T @ bends * len(bends)
    return precision

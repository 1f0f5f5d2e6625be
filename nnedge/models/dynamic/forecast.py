"""A free run from the state that the last readings suggest."""

import numpy as np

from nnedge.models.dynamic.fitting import Data, Prior, evaluate, first_states, improve
from nnedge.models.dynamic.response import Response
from nnedge.records import Array


def forecast(response: Response, inputs: Array, readings: Array) -> Array:
    """One unbroken stretch. `readings` ends in NaN where the model is on its own."""
    shown = int(np.argmax(np.r_[np.isnan(readings), True]))
    if not shown:
        return response.run(response.rest(inputs[0]), inputs, slice(0, len(inputs)))
    first = min(response.memory - 1, shown // 2)
    data = Data(inputs, readings[:shown], [slice(first, shown)], np.arange(shown) >= first)
    size = len(response.weights)
    prior = Prior(response.weights, np.zeros((size, size)), response.memory)
    fit = evaluate(response, first_states(response, data), data)
    fit = improve(fit, data, prior, np.zeros(size, bool), 20, (shown - first) / 4)
    return np.r_[readings[:first], response.run(fit.starts[0].copy(), inputs, slice(first, len(inputs)))]

"""A free run from the state that the last readings suggest."""

import numpy as np

from nnedge.models.dynamic import priors
from nnedge.models.dynamic.data import Data, evaluate
from nnedge.models.dynamic.fitting import Posterior
from nnedge.models.dynamic.response import Response
from nnedge.records import Array


def forecast(response: Response, inputs: Array, readings: Array) -> Array:
    """One unbroken stretch. `readings` turn to NaN where the model is on its own."""
    shown = int(np.argmax(np.append(np.isnan(readings), True)))
    if not shown:
        return response.run(response.rest(inputs[0]), inputs)
    first = min(response.memory - 1, shown // 2)
    values = np.append(readings[:first], _run_from(response, inputs, readings[:shown], first))
    # After many readings, only the latest tell the state.
    if first < (latest := shown - max(100, response.memory, int(10 * response.pace))) and shown < len(inputs):
        values[shown:] = _run_from(response, inputs, readings[:shown], latest)[shown - latest :]
    return values


def _run_from(response: Response, inputs: Array, readings: Array, first: int) -> Array:
    shown, begin = len(readings), max(0, first - response.memory)
    offset = response.drifts or response.integrating
    data = Data(
        inputs, readings, [slice(begin, shown)], first - begin, np.arange(shown) >= first, own_loads=offset
    )
    fit = Posterior(evaluate(response, data), data, priors.settled(response), (shown - first) / 4).improve(20)
    return response.run(fit.starts[0].copy(), inputs, first)

"""The last fit of a chosen candidate, on every row, and how sure its gains are."""

from dataclasses import dataclass, replace

import numpy as np

from nnedge.models.checks import SURE
from nnedge.models.dynamic import priors
from nnedge.models.dynamic.data import (
    Data,
    Fit,
    ahead_error,
    evaluate,
    independent_rows,
    rms,
    usual_gains,
    white_noise,
)
from nnedge.models.dynamic.fitting import Posterior
from nnedge.models.dynamic.response import BIAS, STIFFNESS, Response
from nnedge.models.dynamic.search import Selection
from nnedge.records import Array

OVERSHOOT = 5  # times the gain
DRIFT = 8  # errors worth fewer independent rows than this do not come back to zero


@dataclass(frozen=True)
class Final:
    """Gains are per move, over its usual span of one standard deviation either way."""

    response: Response
    noise: float  # the sensor's standard deviation
    gains: Array
    size_errors: Array  # their standard errors
    sign_errors: Array  # the same if the main lag were known: a slow process shows its sign before its gain
    explained: float  # how much of the reading the free run follows; under feedback alone it is below zero


def finish(selection: Selection) -> Final:
    trials, chosen, data = selection.trials, selection.chosen, selection.trials.whole
    fit = trials.posterior(chosen.fit, chosen.form, trials.effective_rows(chosen.fit), data).improve(30)
    if fit.response.network.size and not data.whiten:
        fit = _consensus(selection, fit)
    response, used = fit.response, data.used
    covariance = trials.posterior(fit, chosen.form, independent_rows(fit.innovation[used]), data).covariance()

    at, nudges = data.inputs.mean(axis=0), data.inputs[:, : response.moves].std(axis=0)
    gains, steps = response.gains(at, nudges), 1e-5 * np.eye(len(covariance))
    slopes = np.array([response.with_weights(response.weights + step).gains(at, nudges) for step in steps])
    slopes = (slopes - gains) / 1e-5
    variance = np.sum(slopes * (covariance @ slopes), axis=0)
    from_lag = (covariance[STIFFNESS] @ slopes) ** 2 / (covariance[STIFFNESS, STIFFNESS] + 1e-30)
    size_errors, sign_errors = np.sqrt(np.abs([variance, variance - from_lag]))
    if data.whiten:  # a curve that changes a gain's size so much may be the load's doing
        size_errors = np.maximum(
            size_errors, np.abs(gains - usual_gains(selection.linear.fit.response, data)) / 4
        )
    if not response.integrating:  # an effect that all but fades has no sure sign
        rises = [response.rise(response.settling, at, move, nudge) for move, nudge in enumerate(nudges)]
        sign_errors = np.maximum(sign_errors, np.abs(rises).max(axis=1) / (OVERSHOOT * SURE))
    reading, error = (data.output - data.output[used].mean()) / response.scale, fit.error
    if response.integrating:  # its free run wanders off with any load, so only the recent past counts
        reading, error = (ahead_error(signal, data, 25) for signal in (reading, error))
    explained = 1 - error[used] @ reading[used] / (reading[used] @ reading[used])
    noise = max(white_noise(fit.error[used]), 1e-6) * response.scale
    return Final(
        _centred(response, data) if data.whiten else response,
        noise,
        gains,
        size_errors,
        sign_errors,
        explained,
    )


def _consensus(selection: Selection, fit: Fit) -> Fit:
    """Networks that fit a short recording equally well differ on new inputs. Teach one of them their mean."""
    trials, chosen, whole = selection.trials, selection.chosen, selection.trials.whole
    alike = [c for c in selection.networks if len(c.fit.response.network) == len(fit.response.network)]
    peers = [c.fit for c in alike if c.form == chosen.form and c.score < 2 * chosen.score]
    if len(peers) < 3 or trials.only_noise(chosen):
        return fit
    peers = [
        trials.posterior(peer, chosen.form, trials.effective_rows(peer), whole).improve(20) for peer in peers
    ]
    runs = trials.novel_outputs(peers)
    mean = runs.mean(axis=0)
    if rms(runs - mean) < rms(fit.error) / 2:
        return fit
    nearest, count = peers[np.argmin(np.sum((runs - mean) ** 2, axis=1))], len(whole.output)
    lesson = replace(
        whole,
        inputs=np.vstack([whole.inputs, trials.novel_inputs]),
        output=np.append(whole.output, mean * fit.response.scale),
        stretches=[*whole.stretches, slice(count, count + len(mean))],
    )
    lesson = replace(lesson, used=lesson.covered)
    start = evaluate(nearest.response, lesson)
    start.starts[:-1] = nearest.starts
    taught = trials.posterior(start, chosen.form, 3 * trials.effective_rows(chosen.fit), lesson).improve(30)
    return evaluate(taught.response, whole, taught.starts[:-1])


def _centred(response: Response, data: Data) -> Response:
    """A whitened fit hardly sees a constant error, so the bias is fitted on its own."""
    data = replace(data, whiten=False)
    fit = Posterior(evaluate(response, data), data, priors.settled(response, BIAS), 50).improve(5)
    return replace(fit.response, drifts=independent_rows(fit.error[data.used]) < DRIFT)

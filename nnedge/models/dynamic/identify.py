"""From a recording to a process model, with an account of how good it is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError, nearest
from nnedge.kernel import lib
from nnedge.models import checks
from nnedge.models.dynamic import feedback, prepare
from nnedge.models.dynamic.data import Data, Mask, ahead_error, rms
from nnedge.models.dynamic.finish import Final, finish
from nnedge.models.dynamic.model import ProcessModel
from nnedge.models.dynamic.response import Response
from nnedge.models.dynamic.search import Selection, search
from nnedge.models.dynamic.trials import Candidate, Overrides
from nnedge.records import Array, Progress, Recording, Training

LONGEST_DELAY = 2000  # rows
NARROW = 0.005  # of its range: a disturbance that covers less is kept only if its effect is plain
LOOSE = 0.15  # the standard error of a gain, over the gain, beyond which its size is in doubt


def identify(
    plant: Plant, recording: Recording, seed: int, progress: Progress
) -> tuple[ProcessModel, Training]:
    """Raises InputError, saying what to record, if the history cannot support control."""
    _check_settings(plant)
    needed = 40 + 20 * len(plant.manipulated) + 5 * len(plant.disturbances)
    checks.require_rows(len(recording), needed)
    checks.require_movement(plant, recording.manipulated)
    stretches = prepare.liveliest(recording)
    what = f"rows in unbroken stretches of {prepare.SHORTEST_STRETCH} or more"
    checks.require_rows(used := sum(map(len, stretches)), needed, what)
    clean, spikes = prepare.without_spikes(prepare.taken(recording, stretches))
    checks.require_movement(plant, clean.manipulated)
    checks.require_own_moves(plant, clean.manipulated, clean.disturbances, "the disturbances")
    for name, readings in zip(plant.controlled, clean.controlled.T, strict=True):
        if not np.ptp(readings):
            raise InputError(
                f"{name} never changes in the history (it stays at {readings[0]:g}): check its sensor and "
                "its column, or record larger moves"
            )
    action = feedback.controller_action(plant, clean)
    closed = action is not None

    padded = _from_rest(plant, clean, closed)
    before = len(padded) - len(clean)
    selections, finals = _fit(plant, padded, closed, seed, progress)
    gains = np.array([final.gains for final in finals])
    signs = checks.require_signs(plant, gains, np.array([final.sign_errors for final in finals]))
    firm = np.array([final.size_errors < LOOSE * np.abs(final.gains) for final in finals])
    if action is None:
        _require_prediction(plant, selections)
    else:
        _require_process(plant, finals, firm, action)

    inputs = np.hstack([clean.manipulated, clean.disturbances])
    left_out = _narrow(plant, inputs)
    left_out[np.concatenate([final.response.columns for final in finals])] = False
    inputs[:, left_out] = inputs[0, left_out]  # so that no law learns from their jitter either
    table = np.hstack([inputs, clean.controlled])
    model = ProcessModel(
        parts=tuple(final.response for final in finals),
        centre=inputs.mean(axis=0).clip(inputs.min(axis=0), inputs.max(axis=0)),  # exact for a constant
        scale=np.where(np.ptp(inputs, axis=0) > 0, np.ptp(inputs, axis=0) / 2, 1),
        seen=np.array([table.min(axis=0), table.max(axis=0)]),
        noise=np.array([final.noise for final in finals]),
        signs=signs,
    )
    held = np.all([selection.trials.held_out for selection in selections], axis=0)
    held[:before] = False
    misses = np.transpose([_misses(selection, selection.chosen)[held] for selection in selections])
    linear = np.array([rms(_misses(selection, selection.linear)[held]) for selection in selections])
    rows = np.flatnonzero(held) - before
    notes = [*_treatment(len(recording), used, spikes, closed), *_doubts(plant, model, firm, closed)]
    return model, Training(
        "; ".join(dict.fromkeys(map(_describe, model.parts))),
        np.concatenate(stretches)[rows],
        clean.controlled[rows] - misses,
        np.sqrt(np.mean(misses**2, axis=0)),
        linear,
        model.paths(plant),
        tuple(notes),
    )


def _fit(
    plant: Plant, recording: Recording, closed: bool, seed: int, progress: Progress
) -> tuple[list[Selection], list[Final]]:
    inputs, settings = np.hstack([recording.manipulated, recording.disturbances]), plant.model
    columns = np.flatnonzero(np.ptp(inputs, axis=0)).astype(np.int32)
    low, half = inputs.min(axis=0)[columns], np.ptp(inputs, axis=0)[columns] / 2
    sources = [*plant.manipulated, *plant.disturbances]
    stated = [settings.dead_time.get(sources[column]) for column in columns]
    narrow = _narrow(plant, inputs)[columns]
    units = None if settings.hidden is None else sum(settings.hidden)
    rng, selections, finals = np.random.default_rng(seed), [], []
    for name, output in zip(plant.controlled, recording.controlled.T.copy(), strict=True):
        seconds = [time.get(name) if isinstance(time, dict) else time for time in stated]
        delays = np.array(seconds, float) / plant.process.period
        longest = min(len(output) // 4, LONGEST_DELAY)
        if np.any(delays > longest):
            raise InputError(
                f"model.dead_time: this history can show {longest * plant.process.period:g} s at most"
            )
        scale = float(np.ptp(output)) / 2
        blank = Response(
            len(plant.manipulated), columns, low + half, half, output.min() + scale, scale, settings.network
        )
        data = Data(inputs, output, recording.stretches, 0, np.ones(len(output), bool), whiten=closed)
        overrides = Overrides(settings.order, settings.integrating.get(name), units, delays, longest, narrow)
        final = finish(selection := search(data, blank, overrides, rng))
        if closed and overrides.integrating is None and _endless(final, len(output)):
            ramp = search(data, blank, replace(overrides, integrating=True), rng)
            if ramp.linear.score < 1.05 * selection.linear.score:
                selection, final = ramp, finish(ramp)
        selections.append(selection)
        finals.append(final)
        progress(len(finals) / len(plant.controlled))
    return selections, finals


def _narrow(plant: Plant, inputs: Array) -> Mask:
    spans = [0.0] * len(plant.manipulated) + [tag.span for tag in plant.disturbances.values()]
    return np.asarray(np.ptp(inputs, axis=0) < NARROW * np.array(spans))


def _endless(final: Final, rows: int) -> bool:
    """Whether its lag is so long that its gain never shows. Under feedback, a load makes a level look so."""
    response = final.response
    long = response.lag > max(rows / 10, 30 * (1 + response.delay[: response.moves].max()))
    return bool(long and not response.integrating and np.all(final.size_errors > LOOSE * np.abs(final.gains)))


def _from_rest(plant: Plant, recording: Recording, closed: bool) -> Recording:
    """With more still rows in front, if it begins at rest. A move still in its dead time only looks so."""
    if not len(before := prepare.rest_before(recording)):
        return recording
    first, *others = (np.arange(rows.start, rows.stop) for rows in recording.stretches)
    padded = prepare.taken(recording, [np.append(before, first), *others])
    quick = plant.model_copy(update={"model": plant.model.model_copy(update={"order": 2, "hidden": ()})})
    plain, rested = (
        np.array([rms(f.linear.error) for f in _fit(quick, rows, closed, 0, lambda done: None)[0]])
        for rows in (recording, padded)
    )
    return padded if np.all(rested < 4 * plain) else recording


def _misses(selection: Selection, candidate: Candidate) -> Array:
    """Its free run's errors, in the tag's units. A whitened fit leaves its constant to be fitted last."""
    data, error = selection.trials.data, candidate.fit.error
    misses: Array = (error - data.whiten * error[data.used].mean()) * selection.trials.usual.scale
    return misses


def _check_settings(plant: Plant) -> None:
    settings = plant.model
    for role, tags, most in (
        ("controlled", plant.controlled, lib.NN_MAX_OUTPUTS),
        ("manipulated", plant.manipulated, lib.NN_MAX_PATHS),
    ):
        if len(tags) > most:
            raise InputError(
                f"{role}: a dynamic process may have {most} such tags; split it into several loops"
            )
    if sum(settings.hidden or ()) > lib.NN_MAX_UNITS:
        raise InputError(f"model.hidden: a dynamic model has at most {lib.NN_MAX_UNITS} units in all")
    targets = [name for times in settings.dead_time.values() if isinstance(times, dict) for name in times]
    for key, names, known in (
        ("dead_time", settings.dead_time, [*plant.manipulated, *plant.disturbances]),
        ("dead_time", targets, list(plant.controlled)),
        ("integrating", settings.integrating, list(plant.controlled)),
    ):
        for name in names:
            if name not in known:
                raise InputError(
                    f"model.{key}: '{name}' does not belong here; did you mean '{nearest(name, known)}'?"
                )


def _require_prediction(plant: Plant, selections: Sequence[Selection]) -> None:
    """Each model must do better than a constant, once both have tracked their offsets."""
    for name, selection in zip(plant.controlled, selections, strict=True):
        data, usual = selection.trials.whole, selection.trials.usual
        errors = selection.chosen.error, (data.output - data.output.mean()) / usual.scale
        left, all_of_it = (rms(ahead_error(e, data, 4 * usual.pace)[selection.trials.tested]) for e in errors)
        if left > 0.97 * all_of_it:
            raise InputError(
                f"no model predicts {name} from {' or '.join(plant.manipulated)} on held-out rows: check "
                "the columns, record larger moves, or run `nnedge steptest`"
            )


def _require_process(plant: Plant, finals: Sequence[Final], firm: Mask, action: Array) -> None:
    """A fit under feedback must show the process, and not the loads or the controller's inverse.

    A working controller opposes its process, so a gain that it would reinforce has the wrong sign.
    """
    opposed = np.sum(action * [final.gains for final in finals], axis=0) <= 0
    for name, final, row in zip(plant.controlled, finals, firm, strict=True):
        if not (final.explained > 0.25 and row.any() and firm.any(axis=0).all() and opposed.all()):
            raise InputError(
                f"the history was made under feedback, and loads hide the gain of "
                f"{' or '.join(plant.manipulated)} on {name}: record larger setpoint steps or more of them, "
                "or run `nnedge steptest`"
            )


def _treatment(rows: int, used: int, spikes: int, closed: bool) -> Iterator[str]:
    if used < 0.95 * rows:
        yield f"Only {used:,} of the {rows:,} rows were used: the unbroken stretches with the most movement."
    if spikes:
        yield f"{spikes} lone readings far outside the others were taken for glitches."
    if closed:
        yield "A controller made these moves, so the fit allows for loads that nothing measures."


def _doubts(plant: Plant, model: ProcessModel, firm: Mask, closed: bool) -> Iterator[str]:
    spreads = dict(zip([*plant.manipulated, *plant.disturbances], np.ptp(model.seen, axis=0), strict=False))
    for name in plant.disturbances:
        if not spreads[name]:
            yield f"{name} hardly changes in the history, so the model leaves it out."
    for name, row, integrating in zip(plant.controlled, firm, model.integrating, strict=True):
        if not row.any():
            yield f"The size of the gain on {name} is uncertain: record longer holds, so that it settles."
        if closed and integrating and name not in plant.model.integrating:
            yield (
                f"{name} is modelled as an integrator. Under feedback a very slow lag looks the same, and is "
                "controlled as well, but a long forecast of it would run away."
            )


def _describe(part: Response) -> str:
    kind = {"mlp": "tanh", "rbf": "radial", "elman": "Elman"}[part.kind]
    sizes = {
        f"{len(part.network)} {kind} units": part.network.size,
        "valve curves": part.valves.size,
        "a sensor curve": part.sensor.size,
    }
    extras = ", ".join(words for words, size in sizes.items() if size)
    return f"time-delay network with a linear path, {extras}" if extras else "linear time-delay model"

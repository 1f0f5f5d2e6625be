"""What nnedge would have done: its law against the model, under the loads that the recording implies.

Whatever the model does not explain of a reading is the load, with the sensor's noise. So a replayed reading
is the recorded one, plus the model's answer to the law's moves, less its answer to the recorded ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nnedge.archive import State
from nnedge.assess.batch_means import BATCHES, Gain, relative_variance
from nnedge.assess.performance import errors_of, setpoints_of
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.control.dynamic.scales import Scales
from nnedge.control.limits import Limits
from nnedge.errors import InputError
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array, Recording, Sample, Situation

ROWS, PARTS = 12_000, 600  # that are replayed, unless the process is so slow that it needs more
SLOWEST = 100_000
OTHERS = 6  # plants that the model's history allows. Each replays a quarter of the rows
FORM = 0.03  # of the error: the doubt that no model knows of, as a standard deviation

# From the inputs so far, whose last row is the latest move and its DVs, to that move's next reading.
Twin = Callable[[Array], Array]


@dataclass(frozen=True)
class Replay:
    rows: int
    gains: dict[str, Gain]  # each interval is for a time in auto as long as the replay
    travel: dict[str, float | None]  # over the recorded travel


def replay(plant: Plant, state: State, recording: Recording) -> Replay:
    """`state` is the engine's. Raises InputError if the recording is too short."""
    dynamic, runs = plant.process.kind == "dynamic", partial(_runs, plant, state, recording)
    if dynamic:
        first, model = (ProcessModel.restore(state["trained"][key]) for key in ("first", "model"))
        lead = 2 * int(Scales(first).settling.max()) + model.memory + 10
        windows = _windows(recording, lead, min(max(ROWS, 8 * BATCHES * lead), SLOWEST))
        own, moves = runs(windows, lead, partial(_dynamic_twin, model))
        some = _windows(recording, lead, sum(each.stop - each.start for each in windows) // 4, at_least=0)
        plants = [first, *first.alternatives()[:OTHERS]]
        others = np.array([runs(some, lead, partial(_dynamic_twin, p))[0] for p in plants])
        shifts = np.log(np.nanmean(others, axis=1) + 1e-300)
        shifts = shifts[1:] - shifts[0] if len(plants) > 1 else shifts * 0
    else:
        lead, shifts = 2, np.zeros((1, len(plant.controlled)))
        windows = _windows(replace(recording, starts=(0,)), lead, PARTS)  # a missed part leaves no trace
        own, moves = runs(windows, lead, partial(_static_twin, plant, state))
    rows = np.concatenate([np.arange(each.start + lead, each.stop) for each in windows])
    recorded, gains = np.abs(errors_of(plant, recording)[rows]), {}
    for name, old, new, shift in zip(
        plant.controlled, recorded.T, own.T, np.nan_to_num(shifts).T, strict=True
    ):
        old, new = old[~np.isnan(old)], new[~np.isnan(old)]
        if len(old) >= BATCHES and old.any():
            # The loads to come differ from the usual ones as much as these did.
            variance = 2 * relative_variance(new) + shift.var() + FORM**2
            gains[name] = Gain.of(float(new.mean() / old.mean() * np.exp(shift.mean())), variance)
    joined = np.diff(rows) == 1
    old, new = (
        np.abs(np.diff(each, axis=0)[joined]).sum(axis=0) for each in (recording.manipulated[rows], moves)
    )
    travel = (float(ours / theirs) if theirs else None for ours, theirs in zip(new, old, strict=True))
    return Replay(len(rows), gains, dict(zip(plant.manipulated, travel, strict=True)))


def _windows(recording: Recording, lead: int, most: int, at_least: int = 2 * BATCHES) -> list[slice]:
    """About `most` rows from all over the recording. The law only watches each window's first `lead`."""
    longest = len(recording) if len(recording) <= most else max(most // BATCHES, 8 * lead)
    windows = [
        slice(start, min(start + longest, stretch.stop))
        for stretch in recording.stretches
        for start in range(stretch.start, stretch.stop - 2 * lead, longest)
    ]
    rows = sum(each.stop - each.start - lead for each in windows)
    if rows < (needed := max(at_least * lead // 2, 2 * at_least, 1)):
        raise InputError(
            f"it has {rows:,} of the {needed:,} rows that it needs, in stretches of over {2 * lead:,}"
        )
    count = int(np.clip(round(len(windows) * most / rows), 1, len(windows)))
    return [windows[int((i + 0.5) * len(windows) / count)] for i in range(count)]


def _runs(
    plant: Plant,
    state: State,
    recording: Recording,
    windows: list[slice],
    lead: int,
    twin_from: Callable[[Array], Twin],
) -> tuple[Array, Array]:
    """The absolute errors and the moves, in the rows where the law is in charge."""
    engine, limits, count = build_engine(plant), Limits(plant), len(plant.manipulated)
    dynamic, errors, moves = plant.process.kind == "dynamic", [], []
    for rows in windows:
        engine.restore(state)
        recorded = np.hstack([recording.manipulated[rows], recording.disturbances[rows]])
        inputs, readings = recorded.copy(), recording.controlled[rows].copy()
        setpoints = setpoints_of(plant, recording)[rows]
        then, now = twin_from(inputs[0]), twin_from(inputs[0])
        for k, row in enumerate(inputs):
            applied = inputs[max(k - 1, 0), :count].copy()
            situation = Situation(
                k, readings[k].copy(), row[count:], applied, setpoints[k], transfer=k == lead, ours=k > lead
            )
            wanted = engine.decide(situation).moves
            if k >= lead:
                row[:count] = limits.apply(wanted, applied)
            shown = slice(k + dynamic, k + dynamic + 1)  # a part's result is in its own row
            readings[shown] += now(inputs[: k + 1]) - then(recorded[: k + 1])
            if np.isfinite(readings[k]).all():
                engine.observe(Sample(k, readings[k], row[:count], row[count:], setpoints[k], k >= lead))
            if not dynamic and plant.control.learning:
                engine.learn()
        errors.append(np.abs(plant.misses(readings, setpoints))[lead:])
        moves.append(inputs[lead:, :count])
    return np.vstack(errors), np.vstack(moves)


def _dynamic_twin(model: ProcessModel, rest: Array) -> Twin:
    parts = [(part, part.rest(rest)) for part in model.parts]

    def advance(inputs: Array) -> Array:
        for part, state in parts:
            part.run(state, inputs, len(inputs) - 1)
        return np.array([part.run(state.copy(), inputs[-1:])[0] for part, state in parts])

    return advance


def _static_twin(plant: Plant, state: State, _: Array) -> Twin:
    model, count = build_engine(plant), len(plant.manipulated)
    unread = np.full((1, len(plant.controlled)), np.nan)
    model.restore(state)
    return lambda inputs: model.forecast(Recording(unread, inputs[-1:, :count], inputs[-1:, count:]))[0]

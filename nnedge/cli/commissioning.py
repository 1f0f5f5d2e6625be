"""Commissioning from the command line: the plan, the run, what is kept of it, and the model."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from nnedge.cli.options import assignments
from nnedge.cli.scripted import Script, actuator_bounds, bounded_loop, run_script
from nnedge.cli.terminal import console
from nnedge.cli.training import conclude, store_model
from nnedge.config import Plant
from nnedge.control.commissioning import experiment_on
from nnedge.control.commissioning.cascade import Ownership, over_the_pids, under_the_pids
from nnedge.errors import Failure, InputError, nearest
from nnedge.history.read import History
from nnedge.history.write import write_recording
from nnedge.io.link import Link
from nnedge.models.dynamic.refusals import check_settings
from nnedge.quantities import duration
from nnedge.records import Array, Recording, Sample, Situation
from nnedge.report.commissioning import LONGEST, Commissioning
from nnedge.runtime.loop import Loop
from nnedge.store import Journal, Store
from nnedge.store.journal import GAP, Rows, recording_of, sample_of

UNFINISHED = "commissioning"  # the store's setting: the history's file, and the first row of each run so far


@dataclass(frozen=True)
class Setup:
    driven: Plant  # as the test sees it
    bounds: Array  # of its MVs
    allowed: Array  # of the readings
    history_of: Callable[[Recording], Recording] = lambda rows: rows
    through_pids: bool = False


def set_up(plant: Plant, bounds: Sequence[str]) -> Setup:
    for name in plant.sampled:
        raise InputError(
            f"{name} is sampled, so its results come too seldom to steer a test: use `nnedge steptest`"
        )
    given, names = assignments("--bounds", bounds, "TAG=LOW:HIGH"), [*plant.manipulated, *plant.controlled]
    for name, (low, high) in given.items():
        if name not in names:
            raise InputError(f"--bounds: '{name}' cannot be bounded; did you mean '{nearest(name, names)}'?")
        if not low < high:
            raise InputError(f"{name} needs --bounds {name}=LOW:HIGH, with LOW below HIGH")
        if (tag := plant.controlled.get(name)) and tag.setpoint is not None and not low < tag.setpoint < high:
            raise InputError(
                f"--bounds: a model must see the setpoint of {name}, {tag.setpoint:g}; widen them"
            )
    allowed = np.transpose([given.get(name, (-np.inf, np.inf)) for name in plant.controlled])
    moved = {name: ends for name, ends in given.items() if name in plant.manipulated}
    stepped = {name: tag for name, tag in plant.controlled.items() if name in given and tag.setpoint_address}
    if moved or not stepped or plant.process.kind == "static":
        return Setup(plant, actuator_bounds(plant, moved), allowed)
    with closing(Link(plant)) as link:
        setpoints = link.read().setpoints
    for (name, tag), setpoint in zip(plant.controlled.items(), setpoints, strict=True):
        if name in stepped and not tag.setpoint_limits[0] <= setpoint <= tag.setpoint_limits[1]:
            raise InputError(f"the PLC's setpoint of {name}, {setpoint:g}, is outside its setpoint_range")
    ends = np.transpose([np.clip(given[name], *tag.setpoint_limits) for name, tag in stepped.items()])
    return Setup(
        over_the_pids(plant, stepped, setpoints), ends, allowed, partial(under_the_pids, plant), True
    )


def commission(
    plant: Plant, setup: Setup, folder: Path, longest: int | None, afresh: bool, yes: bool
) -> None:
    if plant.process.kind == "dynamic":
        check_settings(plant)  # now, and not after hours of testing
    driven = setup.driven
    # The PIDs' valves answer the readings, so the test must not take them for causes.
    experiment = experiment_on(
        driven.model_copy(update={"disturbances": plant.disturbances}), setup.bounds, setup.allowed
    )
    plan = _described(plant, setup, experiment.limits)
    with bounded_loop(driven, folder, setup.bounds, plan, yes) as loop, Store(folder) as store:
        journal, kept = Journal(store, driven), None if afresh else store.setting(UNFINISHED)
        if not (kept and len(earlier := _rows_of(journal, kept["firsts"]))):
            kept, earlier = (
                {"file": time.strftime("commission-%Y%m%d-%H%M%S.csv"), "firsts": []},
                np.empty(0, journal.sample_type),
            )
        else:
            console.print(f"It carries on from {len(earlier):,} rows. --afresh would leave them out.")
        kept["firsts"].append(loop.supervisor.number)
        store.set(UNFINISHED, kept)
        test = Commissioning(
            plant, experiment, list(map(sample_of, earlier)), setup.history_of, longest or LONGEST
        )
        try:
            beside, progress = (experiment.think, test.review), partial(_progress, test)
            script = _yielding(loop, test, setup.bounds) if setup.through_pids else test.next_moves
            run_script(loop, script, lambda: test.done, lambda: experiment.stopped, progress, beside)
        finally:
            if len(rows := _rows_of(journal, kept["firsts"])) > 1:
                history = replace(setup.history_of(recording_of(rows)), setpoints=None)
                write_recording(plant, history, folder / kept["file"])
                console.print(f"Wrote {len(history):,} rows to {folder / kept['file']}.")
        if setup.through_pids and not loop.supervisor.enabled:
            left = ", ".join(f"{name} was {tag.safe:g}" for name, tag in driven.manipulated.items())
            console.print(
                f"The PLC withholds permission, so no setpoint was put back. Before the test, {left}."
            )
        why, review = loop.supervisor.trip or experiment.stopped, test.latest
        if why or not test.done:
            how = f"stopped: {why}" if why else "was stopped before the model was good"
            raise Failure(f"the test {how}. Its rows are kept, and the same command carries on from them")
        if not review:
            raise Failure(
                f"the test gave no model: {test.refusal}. The same command carries on from its rows"
            )
        trained = store_model(plant, review.engine, review.training, folder, kept["file"], activate=False)
        if not review.verdict.doubts:
            store.set(UNFINISHED, None)
    if len(review.recording) < len(rows):
        console.print(f"The first {len(review.recording):,} of them gave the model.")
    conclude(plant, History(review.recording), trained, folder)


def _yielding(loop: Loop, test: Commissioning, bounds: Array) -> Script:
    """The test ends when someone else moves a setpoint, and that one is not put back."""
    supervisor, safe = loop.supervisor, loop.supervisor.limits.safe
    ownership = Ownership(safe.copy(), bounds)

    def next_moves(situation: Situation, sample: Sample | None) -> Array:
        assert loop.reading
        _, reading = loop.reading
        lost = ownership.lost(reading.manipulated, reading.resolution)
        for name, value in compress(zip(loop.plant.manipulated, reading.manipulated, strict=True), lost):
            test.experiment.stopped = f"the PLC or an operator has put {name} at {value:g}, where it stays"
            supervisor.request, safe[lost] = "shadow", np.nan
        ownership.ask(moves := test.next_moves(situation, sample))
        return moves

    return next_moves


def _rows_of(journal: Journal, firsts: list[int]) -> Rows:
    """The samples of these runs. Each start of a loop leaves a gap in the numbers."""
    rows = journal.samples(firsts[0] - 1)
    numbers = rows["number"]
    starts = np.maximum.accumulate(np.where(np.diff(numbers, prepend=-GAP) >= GAP, numbers, 0))
    since = starts[:, None] - firsts
    ours: Rows = rows[((since >= 0) & (since < GAP)).any(axis=1)]
    return ours


def _described(plant: Plant, setup: Setup, limits: Array) -> Iterator[str]:
    if setup.through_pids:
        yield f"The plant's own PID keeps {', '.join(plant.manipulated)}: only its setpoint is moved."
    for (name, tag), (low, high) in zip(plant.controlled.items(), limits.T, strict=True):
        if (low, high) == tag.range:
            yield f"Only its range limits {name}. To keep it closer, add --bounds {name}=LOW:HIGH."
        else:
            unit = f" {tag.unit}".rstrip()
            yield f"It keeps {name} from {low:g} to {high:g}{unit}, and stops if it cannot."
    yield "It starts with small moves, and ends when the model is good. Ctrl-C keeps what it has."


def _progress(test: Commissioning) -> str:
    experiment, process = test.experiment, test.plant.process
    words = [f"Commissioning: {len(test.samples):,} rows."]
    if unseen := list(compress(experiment.plant.manipulated, ~experiment.seen)):
        words.append(f"No effect of {', '.join(unseen)} has shown yet.")
    elif process.kind == "dynamic":
        words.append(f"It settles in about {duration(experiment.settling * process.period, 1)}.")
    if review := test.latest:
        words.append(f"Still in doubt: {review.verdict.doubts[0]}" if review.verdict.doubts else "Done.")
    elif test.refusal:
        words.append("They give no model yet.")
    return " ".join(words)

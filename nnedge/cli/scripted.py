"""What `steptest` and `commission` share: the bounds, the confirmation, and a scripted run of the loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from nnedge.cli.options import DEFAULT_PORT, ask
from nnedge.cli.terminal import console, table
from nnedge.cli.view import shown
from nnedge.config import Plant
from nnedge.errors import Failure, InputError
from nnedge.io.link import Link
from nnedge.records import Array, Sample, Situation
from nnedge.runtime.loop import Loop, open_loop
from nnedge.web.bridge import page_served

Script = Callable[[Situation, Sample | None], Array]
LONGEST_PAUSE = 0.2  # seconds between rounds of the work beside the scan


def actuator_bounds(plant: Plant, given: dict[str, list[float]]) -> Array:
    unset = np.full(len(plant.manipulated), np.nan)
    bounds = np.array(
        [plant.with_moves(unset, {name: ends[i] for name, ends in given.items()}) for i in (0, 1)]
    )
    for name, (low, high) in zip(plant.manipulated, bounds.T, strict=True):
        if name not in given:
            raise InputError(f"{name} needs --bounds {name}=LOW:HIGH too, as the test moves every actuator")
        if not low < high:
            raise InputError(f"{name} needs --bounds {name}=LOW:HIGH, with LOW below HIGH")
    return bounds


def _print_plan(plant: Plant, bounds: Array, lines: Iterable[str]) -> None:
    rows = []
    for (name, tag), (low, high) in zip(plant.manipulated.items(), bounds.T, strict=True):
        left = "where it started" if isinstance(tag.safe, str) else f"{tag.safe:g}"
        rows.append((name, f"{low:g} to {high:g} {tag.unit}", f"{tag.max_step or high - low:g}", left))
    console.print(table(("Actuator", "Moves from", "Largest step", "Is left at"), rows), *lines, sep="\n")


def _positions(plant: Plant, bounds: Array) -> Array:
    with closing(Link(plant)) as link:
        present = link.read().manipulated
    for name, value, (low, high) in zip(plant.manipulated, present, bounds.T, strict=True):
        # NaN passes: an MQTT output has no position before its first command.
        if value < low - 1e-6 * abs(low) or value > high + 1e-6 * abs(high):
            raise InputError(f"{name} is at {value:g}, outside its bounds: move it inside, or widen them")
    return present.clip(*bounds)


@contextmanager
def bounded_loop(plant: Plant, folder: Path, bounds: Array, plan: Iterable[str], yes: bool) -> Iterator[Loop]:
    """A loop in manual that cannot leave the bounds. An MV that holds is steady only where it started."""
    with open_loop(plant, folder, "manual", with_model=False) as loop:
        if trip := loop.supervisor.trip:
            raise Failure(f"a trip is latched ({trip}); clear it with `nnedge set --reset` first")
        limits, start = loop.supervisor.limits, _positions(plant, bounds)
        _print_plan(plant, bounds, plan)
        if not yes:
            ask("This moves the real plant. Start?")
            start = _positions(plant, bounds)  # the answer may have taken long
        limits.bounds = bounds
        limits.safe = np.where(np.isnan(limits.safe), start, limits.safe)
        yield loop


def run_script(
    loop: Loop,
    script: Script,
    done: Callable[[], bool],
    stopped: Callable[[], object],
    progress: Callable[[], str],
    beside: Sequence[Callable[[], None]] = (),
) -> None:
    """Until it is done, trips or is stopped. Each job `beside` is repeated in a thread of its own."""
    supervisor, pause = loop.supervisor, min(loop.plant.process.period / 2, LONGEST_PAUSE)
    limits, holding = supervisor.limits, [tag.safe == "hold" for tag in loop.plant.manipulated.values()]
    steps_home = 0.0  # that those MVs need within `max_step`. The last is made as the loop ends

    def next_moves() -> Array:
        nonlocal steps_home
        assert supervisor.step
        if done():
            steps_home -= 1
            return limits.safe
        situation = supervisor.step.situation
        steps_home = 1 + np.nan_to_num(holding * abs(situation.applied - limits.safe) / limits.max_step).max()
        return script(situation, supervisor.step.sample)

    def over() -> bool:
        ramping = steps_home > 1 and supervisor.driving
        return bool(supervisor.trip or stopped() or (done() and not ramping))

    def repeat(job: Callable[[], None]) -> None:
        while not loop.stopped.wait(pause):
            job()

    supervisor.script = next_moves
    for job in beside:
        loop.spawn(partial(repeat, job))
    page = page_served(loop, "Test", "127.0.0.1", DEFAULT_PORT)  # where sampled results are typed
    with shown(loop, progress), page if loop.plant.sampled else nullcontext():
        loop.run(until=over)

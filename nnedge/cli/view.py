"""The running loop in a terminal: a live table, or plain lines when there is no terminal."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import isnan

from nnedge.control.pipeline import Step
from nnedge.records import Event
from nnedge.runtime import host
from nnedge.runtime.loop import Loop
from nnedge.runtime.status import status_of

REFRESH = 0.25  # seconds
LINES_PER_REFRESH = 25  # a faster loop prints only its newest steps


@contextmanager
def shown(loop: Loop, progress: Callable[[], str] = str, step_lines: bool = True) -> Iterator[None]:
    """Show the loop from a thread of its own, so that a blocked terminal cannot hold up a scan."""

    def show() -> None:
        # A log on a full disk, or a closed pipe, on which rich exits, is no reason to stop control.
        with suppress(OSError, SystemExit):
            if sys.stdout.isatty():
                _show_table(loop, progress)
            else:
                _show_lines(loop, progress, step_lines)

    with host.stopping_on_signals(loop.stop):
        view = loop.spawn(show)
        try:
            yield
        finally:
            loop.stopped.set()
            view.join(2)


def _show_table(loop: Loop, progress: Callable[[], str]) -> None:
    # Imported here, so that a service never holds them.
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    from nnedge.cli.status_text import described, event_line
    from nnedge.cli.terminal import console

    live = Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    with live:
        for _, events in _news(loop):
            live.update(Group(Text(), described(status_of(loop)), Text(progress())), refresh=True)
            for when, event in events:
                console.print(event_line(event.level, event.message, when))


def _show_lines(loop: Loop, progress: Callable[[], str], step_lines: bool) -> None:
    # A stream of its own, as Python fails at exit over what `sys.stdout` could not write.
    with open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, "replace", closefd=False) as log:
        for steps, events in _news(loop):
            lines = [(when, f"{event.level}: {event.message}") for when, event in events]
            if steps and step_lines:
                lines += [(when, _step_line(loop, step)) for when, step in steps]
                lines += [(time.time(), progress())] if progress() else []
            for when, line in sorted(lines, key=lambda line: line[0]):
                log.write(f"{time.strftime('%H:%M:%S', time.localtime(when))} {line}\n")


def _news(loop: Loop) -> Iterator[tuple[list[tuple[float, Step]], list[tuple[float, Event]]]]:
    """At each refresh, and once more when the loop has stopped: the steps and the events since the last."""
    last_step = last_event = 0
    stopped = False
    while not stopped:
        stopped = loop.stopped.wait(REFRESH)
        steps = [entry for entry in deque(loop.steps.copy(), LINES_PER_REFRESH) if entry[0] > last_step]
        events = [entry for entry in loop.events.copy() if entry[0] > last_event]
        last_step = steps[-1][0] if steps else last_step
        last_event = events[-1][0] if events else last_event
        yield [entry[1:] for entry in steps], [entry[1:] for entry in events]


def _number(value: float) -> str:
    return "-" if isnan(value) else f"{value:.6g}"


def _step_line(loop: Loop, step: Step) -> str:
    plant, seen, would = loop.plant, step.situation, step.mode == "shadow"
    words = [
        f"{name}={_number(value)}" + ("" if isnan(setpoint) else f" (setpoint {setpoint:g})")
        for name, value, setpoint in zip(plant.controlled, seen.controlled, seen.setpoints, strict=True)
    ]
    for name, position, move in zip(plant.manipulated, step.position, step.decision.moves, strict=True):
        value = move if step.mode in ("auto", "fallback") else position
        words.append(f"{name}={_number(value)}" + (f" (would be {_number(move)})" if would else ""))
    words += [
        f"{name}={_number(value)}" for name, value in zip(plant.disturbances, seen.disturbances, strict=True)
    ]
    parked = step.mode == "manual" and loop.supervisor.parked  # by a program, and not by an operator
    return f"{'parked' if parked else step.mode}  {'  '.join(words)}"

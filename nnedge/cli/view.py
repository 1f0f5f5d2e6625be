"""The running loop in a terminal: a live table, or plain lines when there is no terminal."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isnan

from rich.console import Group
from rich.live import Live
from rich.text import Text

from nnedge.cli.terminal import console, table
from nnedge.config import Plant
from nnedge.control.supervisor import Step
from nnedge.records import Event
from nnedge.runtime import host
from nnedge.runtime.loop import Loop

REFRESH = 0.25  # seconds
LINES_PER_REFRESH = 25  # a faster loop prints only its newest steps
_STYLES = {"info": "dim", "warning": "yellow", "alarm": "bold red"}


@contextmanager
def shown(loop: Loop, progress: Callable[[], str] = str, step_lines: bool = True) -> Iterator[None]:
    """Show the loop from a thread of its own, so that a blocked terminal cannot hold up a scan."""
    with host.stopping_on_signals(loop.stop):
        view = loop.spawn(lambda: _show(loop, progress, step_lines))
        try:
            yield
        finally:
            loop.stopped.set()
            view.join(2)


def _show(loop: Loop, progress: Callable[[], str], step_lines: bool) -> None:
    last_step = last_event = 0
    live = Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    with live:
        stopped = False
        while not stopped:
            stopped = loop.stopped.wait(REFRESH)
            steps = [entry for entry in deque(loop.steps.copy(), LINES_PER_REFRESH) if entry[0] > last_step]
            events = [entry for entry in loop.events.copy() if entry[0] > last_event]
            last_step, last_event = (
                steps[-1][0] if steps else last_step,
                events[-1][0] if events else last_event,
            )
            lines = [(when, _event_line(event)) for _, when, event in events]
            if console.is_terminal:
                live.update(Group(_panel(loop), Text(progress())), refresh=True)
            elif step_lines:
                lines += [(when, Text(_step_line(loop.plant, step))) for _, when, step in steps]
                if steps and progress():
                    lines.append((time.time(), Text(progress())))
            for when, line in sorted(lines, key=lambda line: line[0]):
                console.print(time.strftime("%H:%M:%S", time.localtime(when)), line)


def _event_line(event: Event) -> Text:
    return Text(f"{event.level}: {event.message}", _STYLES[event.level])


def _number(value: float) -> str:
    return "-" if isnan(value) else f"{value:.6g}"


def _step_line(plant: Plant, step: Step) -> str:
    seen, would = step.situation, step.mode == "shadow"
    words = [
        f"{name}={_number(value)} (setpoint {setpoint:g})"
        for name, value, setpoint in zip(plant.controlled, seen.controlled, seen.setpoints, strict=True)
    ]
    for name, position, move in zip(plant.manipulated, step.position, step.decision.moves, strict=True):
        value = move if step.mode in ("auto", "fallback") else position
        words.append(f"{name}={_number(value)}" + (f" (would be {_number(move)})" if would else ""))
    words += [
        f"{name}={_number(value)}" for name, value in zip(plant.disturbances, seen.disturbances, strict=True)
    ]
    return f"{step.mode}  {'  '.join(words)}"


def _panel(loop: Loop) -> Group:
    plant, supervisor = loop.plant, loop.supervisor
    learning = "on" if loop.learner.enabled else "off"
    heading = Text(f"\nMode {supervisor.mode}, learning {learning}. Ctrl-C stops.", "bold")
    alarms = [_event_line(event) for event in supervisor.alarms.active.copy().values()]
    if not loop.reading:
        return Group(heading, *alarms)
    reading, step = loop.reading[1], supervisor.step
    verb = "our move" if supervisor.driving and supervisor.mode != "manual" else "would be"
    notes = [f"setpoint {setpoint:g}" for setpoint in supervisor.setpoints]
    notes += [
        f"{verb} {_number(step.decision.moves[i])}" if step else "" for i in range(len(plant.manipulated))
    ]
    notes += [""] * len(plant.disturbances)
    values = [*reading.controlled, *reading.manipulated, *reading.disturbances]
    rows = [
        (name, _number(value), tag.unit, note)
        for (name, tag), value, note in zip(plant.tags.items(), values, notes, strict=True)
    ]
    return Group(heading, table(("Tag", "Value", "Unit", ""), rows), *alarms)

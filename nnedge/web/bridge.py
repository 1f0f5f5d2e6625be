"""The control process's side of the page: it starts the server, answers it, and restarts it if it dies."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from nnedge.errors import Failure, InputError
from nnedge.records import Event
from nnedge.runtime.changes import make_change
from nnedge.runtime.loop import Loop
from nnedge.runtime.status import status_of

RESTART_AFTER = 2.0  # seconds; doubled after each failure to start
LONGEST_PAUSE = 300.0


@contextmanager
def page_served(loop: Loop, title: str, host: str, port: int) -> Iterator[None]:
    """Nothing that goes wrong in here reaches the loop, except as an event."""
    thread = loop.spawn(lambda: _keep_serving(loop, title, host, port))
    try:
        yield
    finally:
        loop.stopped.set()
        thread.join(2)


def _keep_serving(loop: Loop, title: str, host: str, port: int) -> None:
    context, pause = multiprocessing.get_context("spawn"), RESTART_AFTER
    if os.name == "posix":
        # Ctrl-C reaches the server too, and would print a traceback while it starts. It inherits this mask.
        resource_tracker.ensure_running()  # first, since its start clears the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    while not loop.stopped.is_set():
        ours, theirs = context.Pipe()
        settings = loop.plant.model_dump(exclude_unset=True), loop.folder, title, host, port
        server = context.Process(target=_serve, args=(theirs, *settings), daemon=True)
        problem = "its server ended"
        try:
            server.start()
            theirs.close()
            problem = _answer(loop, ours)
        except (EOFError, ConnectionError):
            pause = RESTART_AFTER
        except Exception as error:
            problem = repr(error)
        ours.close()
        if server.is_alive():
            server.kill()
            server.join()
        if not loop.stopped.wait(RESTART_AFTER / 4):
            loop.supervisor.alarms.tell(
                Event("page", f"The page is down; control goes on: {problem}", "warning")
            )
            loop.stopped.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE)


def _answer(loop: Loop, pipe: Connection) -> str:
    """Until the loop stops, or the server says why it cannot go on."""
    answers: dict[str, Callable[..., Any]] = {
        "status": lambda: status_of(loop),
        "change": lambda change: make_change(loop, change),
        "unsaved": loop.writer.unsaved_steps,
        "snapshot": lambda: loop.learner.snapshot,
        "tell": loop.supervisor.alarms.tell,
    }
    while not loop.stopped.is_set():
        if pipe.poll(0.2):
            question, *arguments = pipe.recv()
            if question == "failed":
                return str(arguments[0])
            try:
                pipe.send(answers[question](*arguments))
            except (InputError, Failure) as error:
                pipe.send(error)
    return ""


def _serve(pipe: Connection, plant: dict[str, Any], folder: Path, title: str, host: str, port: int) -> None:
    # Imported here, so that the control process never holds the web stack.
    from nnedge.web.server import serve

    try:
        serve(pipe, plant, folder, title, host, port)
    except (OSError, Failure) as error:
        with suppress(OSError):
            pipe.send(("failed", str(error)))

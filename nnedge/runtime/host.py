"""What the control process owes its operating system: one owner per state folder, signals and systemd."""

import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from nnedge.errors import Failure


def _lock(folder: Path) -> BaseFileLock:
    return FileLock(folder / "run.lock", thread_local=False)


def is_owned(folder: Path) -> bool:
    if folder.is_dir():
        try:
            with _lock(folder).acquire(timeout=0):
                pass
        except Timeout:
            return True
    return False


@contextmanager
def sole_owner(folder: Path, advice: str = "stop it first") -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = _lock(folder)
    try:
        lock.acquire(timeout=0.3)  # `is_owned` holds it for a moment
    except Timeout:
        raise Failure(f"another controller is already running on {folder}; {advice}") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """No signal raises in here, so a second Ctrl-C cannot cut the safe values short."""
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
    before = {number: signal.getsignal(number) for number in signal.Signals if number.name in names}
    for number, handler in before.items():
        if not (number.name == "SIGHUP" and handler == signal.SIG_IGN):  # under nohup
            signal.signal(number, lambda *_: stop())
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def notify_systemd(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(message, socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)

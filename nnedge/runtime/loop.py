"""The running controller: the scan thread, which alone owns the port and the mode, and its helpers."""

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from nnedge.config import Plant
from nnedge.control.alarms import LINGER
from nnedge.control.build import build_engine
from nnedge.control.modes import Request
from nnedge.control.pipeline import Step
from nnedge.control.supervisor import Supervisor
from nnedge.errors import Failure, InputError
from nnedge.io.board import require_flashed
from nnedge.io.layout import io_of, require_time_outs
from nnedge.io.link import Link
from nnedge.io.port import PortError
from nnedge.records import Event, Reading
from nnedge.runtime import host
from nnedge.runtime.batches import Batches
from nnedge.runtime.deadman import Deadman, write_last
from nnedge.runtime.laboratory import Laboratory
from nnedge.runtime.learner import Learner
from nnedge.runtime.replay import replay_steps
from nnedge.runtime.resume import resume
from nnedge.runtime.timer import LONGEST_WAIT, Timer
from nnedge.runtime.writer import Writer
from nnedge.store import Journal, Loaded, Models, Store

Item = TypeVar("Item")
RETRY = 0.2  # seconds between attempts to reach the plant
SHORTEST_PULSE = 0.01  # seconds
RECENT = 1000  # steps and events kept in memory, for the terminal and the page
CLOCK_JUMP = 5.0  # seconds


def require_drivable(plant: Plant) -> None:
    """Refuse a plant.toml under which nnedge may not move anything."""
    io = io_of(plant)
    if plant.board.standalone and io.is_board:
        raise InputError("board.standalone: the board controls by itself, so use shadow mode")
    require_time_outs(plant)


@contextmanager
def open_loop(plant: Plant, folder: Path, request: Request, with_model: bool = True) -> Iterator["Loop"]:
    """A loop on the folder's active model, ready to run. A step test needs no model."""
    if request != "shadow":
        require_drivable(plant)
    link = Link(plant)
    with host.sole_owner(folder), Store(folder) as store:
        loaded = Models(store, plant).load() if with_model else Loaded(build_engine(plant))
        if loaded.model:
            require_flashed(plant, loaded.model.time)
        yield Loop(plant, store, link, request, loaded)


class Loop:
    def __init__(self, plant: Plant, store: Store, link: Link, request: Request, loaded: Loaded) -> None:
        self.plant, self.folder = plant, store.folder
        self.supervisor = Supervisor(plant, loaded.engine, loaded.paths, request)
        self.timer = Timer(plant.process.period)
        self.writer = Writer(store, plant)
        self.learner = Learner(loaded, self.supervisor, Models(store, plant), self.writer, self._swap_later)
        learning = resume(store, self.supervisor, loaded)
        self._batches = Batches(store, self.supervisor, self.writer)
        self.laboratory = Laboratory(store, self.supervisor, self.writer)
        self.learner.resume(store, learning)
        replay_steps(Journal(store, plant), self.supervisor, time.time())
        self.reading: tuple[float, Reading] | None = None  # with its monotonic time
        # Each entry has a serial number and its time on the wall clock, which control never uses.
        self.steps: deque[tuple[int, float, Step]] = deque(maxlen=RECENT)
        self.events: deque[tuple[int, float, Event]] = deque(maxlen=RECENT)
        self.switches = 0
        self.stopped = threading.Event()
        self._link, self._deadman = link, Deadman(plant)
        self._deadline = max(3 * plant.process.period, io_of(plant).timeout)
        self._slack = 5 if io_of(plant).trigger else 1  # periods; with a trigger, a late scan loses no step
        self._trip, self._mode = self.supervisor.trip, self.supervisor.mode
        self._clock_offset = time.time() - time.monotonic()
        self._retry_at: float | None = None
        self._unread = 0  # periods of the present outage that count as bad steps already
        self._stopping = False
        self._error: BaseException | None = None

    def run(self, until: Callable[[], bool] = bool) -> None:
        """Scan in this thread until `stop`, or `until`. However it ends, the safe values go out first."""
        parts = (self.learner, self.writer) if self.learner.loaded.engine.ready else (self.writer,)
        helpers = [(part, self.spawn(part.run)) for part in parts]
        self.supervisor.alarms.tell(Event("started", f"Started in {self._mode} mode"))
        gc.freeze()  # a full collection would take several milliseconds
        try:
            self._scan_until(until)
        except BaseException as error:
            self.stop(error)
        finally:
            self._stopping = True
            self._leave_safe()
            for part, thread in helpers:
                part.stop()
                thread.join()
            why = f"Stopped by an error: {self._error}" if self._error else "Stopped"
            self.supervisor.alarms.tell(Event("stopped", why, "alarm" if self._error else "info"))
            self._publish()
            self.writer.flush()
            self.stopped.set()
        if self._error:
            raise self._error
        if self.writer.problem:
            raise Failure(f"the last of the state could not be saved: {self.writer.problem}")

    def stop(self, error: BaseException | None = None) -> None:
        """From any thread, or a signal handler."""
        self._error = self._error or error
        self._stopping = True
        self.timer.submit(lambda: None)

    def spawn(self, work: Callable[[], None]) -> threading.Thread:
        """Start a thread whose failure stops the loop safely."""

        def guarded() -> None:
            sys.setprofile(self.timer.give_way)
            try:
                work()
            except BaseException as error:
                self.stop(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def swap(self, loaded: Loaded) -> None:
        self.learner.loaded = loaded
        self.supervisor.use(loaded.engine, loaded.paths)

    def _swap_later(self, loaded: Loaded) -> None:
        self.timer.submit(lambda: self.swap(loaded))

    def _scan_until(self, finished: Callable[[], bool]) -> None:
        periods, notified, scanned = 0, 0.0, time.monotonic()
        self.timer.start()
        while not (self._stopping or finished()):
            switch_at = max(self._link.next_switch, scanned + SHORTEST_PULSE)  # of an on/off actuator
            wait = min(max(switch_at - time.monotonic(), 0), LONGEST_WAIT)
            passed, changed = self.timer.wait(wait if self._retry_at is None else RETRY)
            periods += passed
            now = time.monotonic()
            # Between the steps of a slow loop, scans go on: a cut link or a trip must not wait a period.
            wanted = passed or changed or now - scanned >= LONGEST_WAIT or now >= switch_at
            due = wanted if self._retry_at is None else now >= self._retry_at
            if due and not self._stopping:
                periods, scanned = self._scan(now, periods), now
            self._publish()
            if now - notified > LONGEST_WAIT / 2:
                host.notify_systemd(b"READY=1\nWATCHDOG=1")
                notified = now

    def _scan(self, now: float, periods: int) -> int:
        """Returns the periods that no scan has accounted for yet."""
        supervisor, alarms, last_step = self.supervisor, self.supervisor.alarms, self.supervisor.step
        missed = periods > self._slack and self._retry_at is None
        orders = None
        try:
            self._link.out = supervisor.pipeline.out
            reading = self._link.read()
            self.reading = now, reading
            orders, periods = supervisor.scan(now, periods, reading), 0
            self._deadman.owe(supervisor.parking if supervisor.owes_safe and supervisor.enabled else None)
            if supervisor.driving and time.monotonic() - now > self._deadline:
                missed = True  # the moves answer readings that are too old
                supervisor.discard()
            else:
                latency = int((time.monotonic() - now) / self.timer.period)
                supervisor.wrote(orders, self._link.write(orders), latency)
        except PortError as error:
            if orders is None:
                self._write_unread(periods - self._unread)
            self._unread = periods
            supervisor.lost(writing=orders is not None)
            self._retry_at = time.monotonic() + RETRY
            alarms.update("link-lost", f"No link to the plant: {error}", "alarm")
        else:
            self._retry_at, self._unread = None, 0
            alarms.update("link-lost", self._link.problem, "alarm")
        alarms.update("missed-deadline", "A scan came too late" if missed else None, linger=10 * LINGER)
        if supervisor.step and supervisor.step is not last_step:
            self.writer.add_step(*_append(self.steps, supervisor.step))
            self.laboratory.stepped(self.steps[-1][1])
            self.learner.wake()
        return periods

    def _write_unread(self, periods: int) -> None:
        """A sensor's address may be refused while the actuators' are not."""
        if orders := self.supervisor.unread(periods):
            with suppress(PortError):
                self.supervisor.wrote(orders, self._link.write(orders))

    def _publish(self) -> None:
        supervisor, alarms = self.supervisor, self.supervisor.alarms
        self._batches.save()
        if supervisor.trip != self._trip:
            self._trip = supervisor.trip
            self.writer.set("trip", self._trip)
        if supervisor.mode != self._mode and not self._stopping:
            change = f"Mode changed from {self._mode} to {supervisor.mode}"
            alarms.tell(
                Event("mode", change, "warning" if supervisor.mode in ("fault", "fallback") else "info")
            )
            self._mode = supervisor.mode
        before, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        if abs(jump := self._clock_offset - before) > CLOCK_JUMP:
            alarms.tell(
                Event("clock-jumped", f"The wall clock jumped by {jump:+.0f} s; control does not use it")
            )
        problem = self.writer.problem
        alarms.update("store", problem and f"Nothing can be saved, but control goes on: {problem}", "alarm")
        alarms.tell(*self._link.take_events())
        while self.learner.events:
            alarms.tell(self.learner.events.popleft())
        for event in alarms.take():
            self.switches += event.kind == "weight-switch"
            self.writer.add_event(*_append(self.events, event))

    def _leave_safe(self) -> None:
        supervisor, link = self.supervisor, self._link
        try:
            if supervisor.owes_safe or link.owes_safe:
                orders, ask = supervisor.let_go(), bool(io_of(self.plant).enable)
                if (written := write_last(link, orders, ask, supervisor.enabled)) is not None:
                    supervisor.wrote(orders, written)
        except Failure as error:
            self.stop(error)
        link.close()
        self._deadman.dismiss()


def _append(recent: deque[tuple[int, float, Item]], item: Item) -> tuple[float, Item]:
    recent.append((recent[-1][0] + 1 if recent else 1, time.time(), item))
    return recent[-1][1:]

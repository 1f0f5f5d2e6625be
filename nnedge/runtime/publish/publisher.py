"""A loop's side of the broker. It has a thread of its own, so no scan waits for it."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from nnedge.config import Plant
from nnedge.config.publish import LONGEST_INTERVAL, Publish
from nnedge.errors import Failure, InputError
from nnedge.io.backoff import Backoff
from nnedge.io.broker import Broker, Message, Session, require_topic
from nnedge.io.port import PortError
from nnedge.io.settings import BadKey, blaming_table
from nnedge.runtime.changes import MAX_CHANGE, Change, make_change, parse_change
from nnedge.runtime.loop import Loop
from nnedge.runtime.publish.discovery import discovery_of
from nnedge.runtime.publish.topics import ANSWER, FORMAT, ONLINE, SET, STATUS, Topics, default_name
from nnedge.runtime.status import Reporter

TICK = 0.25  # seconds between looks for news
EVENTS = 10  # the newest, in each status
COMMANDS_PER_TICK = 4  # as each costs the loop a scan
MAX_WAITING = 100  # commands: more than can be made before they lapse. The oldest give way
LISTEN = 1.0  # seconds after connecting, in which a loop of the same name would answer
TWIN = "Two controllers publish as {}, so neither takes commands there: give each its own publish.name"
Status = dict[str, Any]


class Command(Change):
    id: str | None = None  # the sender's, which the answer repeats
    instance: str | None = None  # the run that it is meant for


class _Sender(BaseModel):
    """What is read of a command that may be wrong in every other way."""

    id: str | None = None


class _Run(BaseModel):
    """What is read of a status under our own name."""

    instance: str
    keep_alive: float = Field(gt=0, le=3 * LONGEST_INTERVAL)


def topics_of(settings: Publish, plant_file: Path) -> Topics:
    """Checks the settings, and opens nothing."""
    with blaming_table("publish"):
        try:
            require_topic(settings.discovery)
        except InputError as error:
            raise BadKey("discovery", str(error)) from None
        return Topics(Broker(settings).prefix, settings.name or default_name(plant_file))


@contextmanager
def published(loop: Loop, reporter: Reporter, plant_file: Path) -> Iterator[None]:
    """Nothing that goes wrong in here reaches the loop, except as an alarm."""

    def change(command: Change) -> None:
        make_change(loop, command, "A command from the broker")
        reporter.status(fresh=True)

    def complain(problem: str | None) -> None:
        loop.timer.submit(lambda: loop.supervisor.alarms.update("publish", problem))

    publisher = Publisher(loop.plant, plant_file, reporter.status, change)
    thread = loop.spawn(lambda: publisher.run(loop.stopped, complain))
    try:
        yield
    finally:
        loop.stopped.set()
        thread.join(2)  # or else the broker sends the will


class Publisher:
    def __init__(
        self, plant: Plant, plant_file: Path, status: Callable[[], Status], change: Callable[[Change], None]
    ) -> None:
        assert plant.publish
        topics, broker = topics_of(plant.publish, plant_file), Broker(plant.publish)
        self._settings, self._topics, self._status, self._change = plant.publish, topics, status, change
        self._discovery = list(discovery_of(plant, plant.publish, topics))
        self._commands: deque[Message] = deque(maxlen=MAX_WAITING)
        self._offline = Message(topics.of(ONLINE), b"offline", retained=True)
        heard = [topics.of(SET)] if plant.publish.commands else []
        keep_alive = plant.publish.keep_alive
        self._session = Session(broker, heard, self._hear, self._offline, keep_alive, [topics.of(STATUS)])
        self._news: Sequence[object] = ()
        self._due = self._listen_until = self._twin_until = 0.0
        self._instance = self._other = ""

    def run(self, stopped: threading.Event, complain: Callable[[str | None], None]) -> None:
        """`complain` is told each new problem, and None when that ends."""
        backoff, problem = Backoff(), None
        while not stopped.wait(TICK):
            if not (self._session.connected or backoff.due):
                continue
            before = problem
            try:
                self.tick()
            except Exception as error:
                self._session.close(send_will=True)
                backoff.failed()
                why = str(error) if isinstance(error, PortError) else repr(error)
                problem = f"Nothing is published, but control goes on: {why}"
            else:
                backoff.worked()
                problem = self._twin()
            if problem != before:
                complain(problem)
        with suppress(PortError):
            self._send_status()
            self._session.publish(self._offline)
        self._session.close()

    def tick(self) -> None:
        """Connect if need be, obey what has come, and send the status if it is due."""
        if not self._session.connected:
            self._session.open()
            for message in self._discovery:
                self._session.publish(message)
            self._due, self._listen_until = 0, time.monotonic() + LISTEN
        for _ in range(min(len(self._commands), COMMANDS_PER_TICK) * (time.monotonic() > self._listen_until)):
            command = self._commands.popleft()
            answer = {"id": _id_of(command), "error": self._obey(command)}
            self._send_status()
            self._session.publish(Message(self._topics.of(ANSWER), json.dumps(answer).encode()))
        if time.monotonic() >= self._due or _news_in(self._status()) != self._news:
            self._send_status()

    def _hear(self, message: Message) -> None:
        if message.topic == self._topics.of(SET):
            self._commands.append(message)
        elif not message.retained:  # a stored status may be that of our own last run
            with suppress(ValidationError):
                if (run := _Run.model_validate_json(message.payload)).instance != self._instance:
                    if run.instance != self._other:  # so that it hears of us within `LISTEN`
                        self._other, self._due = run.instance, 0
                    self._twin_until = time.monotonic() + run.keep_alive

    def _twin(self) -> str | None:
        return TWIN.format(self._topics.name) if time.monotonic() < self._twin_until else None

    def _send_status(self) -> None:
        status, settings = self._status(), self._settings
        self._instance = status["instance"]
        self._news, self._due = _news_in(status), time.monotonic() + settings.interval - TICK / 2
        message = status | {
            "format": FORMAT,
            "keep_alive": settings.keep_alive,
            "commands": settings.commands,
            "controlled": {name: tag | {"forecast": []} for name, tag in status["controlled"].items()},
            "events": [event for event in status["events"] if event["kind"] != "page"][-EVENTS:],
        }
        self._session.publish(Message(self._topics.of(STATUS), json.dumps(message).encode(), retained=True))
        # Each time, as the will of a run that lost its power may come after this one has begun.
        self._session.publish(self._offline._replace(payload=b"online"))

    def _obey(self, message: Message) -> str | None:
        """Returns why it did not."""
        try:
            if twin := self._twin():
                raise InputError(twin)
            if message.retained:
                raise InputError("a retained command is ignored")
            if len(message.payload) > MAX_CHANGE:
                raise InputError(f"a command may have {MAX_CHANGE} bytes")
            command = parse_change(message.payload, Command)
            if command.time is None:
                raise InputError(
                    'a command needs "time", in seconds since 1970, so that an old one is ignored'
                )
            if command.instance not in (None, self._status()["instance"]):
                raise InputError("it was meant for another run of the controller")
            self._change(command)
        except (InputError, Failure) as error:
            return str(error)
        return None


def _id_of(command: Message) -> str | None:
    try:
        return _Sender.model_validate_json(command.payload[:MAX_CHANGE]).id
    except ValidationError:
        return None


def _news_in(status: Status) -> Sequence[object]:
    """What is sent at once when it changes. Each alarm and each change of mode is an event."""
    return status["stale"], status["in_control"], status["events"][-1:]

import json
import re
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nnedge.cli.options import AsJson, PlantFile, StateFolder, ask, assignments, state_folder
from nnedge.errors import InputError

Values = list[str] | None


def command(
    plant_file: PlantFile,
    setpoint: Annotated[Values, typer.Option(metavar="TAG=VALUE", help="A new setpoint.")] = None,
    mode: Annotated[Literal["shadow", "manual", "auto"] | None, typer.Option(help="A new mode.")] = None,
    move: Annotated[Values, typer.Option(metavar="TAG=VALUE", help="A move, in manual mode.")] = None,
    learning: Annotated[Literal["on", "off"] | None, typer.Option(help="Online learning.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Reset a trip.")] = False,
    model: Annotated[int | None, typer.Option(metavar="N", help="Control with stored model N.")] = None,
    as_trained: Annotated[
        bool, typer.Option("--as-trained", help="With --model: drop what that model has learnt online.")
    ] = False,
    untrusted: Annotated[
        bool, typer.Option("--untrusted", help="With --model: take one whose report says not to use it.")
    ] = False,
    program: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start a program; or pause, resume, skip or stop.")
    ] = None,
    delay: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --program: start in 3600 (seconds), 90m or 6.5h.")
    ] = None,
    out_of_service: Annotated[
        Values, typer.Option(metavar="TAG", help="Go on without a sensor, or leave an actuator where it is.")
    ] = None,
    in_service: Annotated[Values, typer.Option(metavar="TAG", help="Use it again.")] = None,
    result: Annotated[Values, typer.Option(metavar="TAG=VALUE", help="A sampled tag's result.")] = None,
    sampled: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With --result: when it was sampled, as 14:30, or 90m (ago)."),
    ] = None,
    confirmed: Annotated[
        bool, typer.Option("--confirmed", help="With --result: take one that is implausible.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Go to auto, reset or start without asking.")] = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Change the running loop."""
    from nnedge.cli.status_text import described, first_moves
    from nnedge.cli.terminal import console
    from nnedge.web.address import NotRunning, call
    from nnedge.web.facts import Facts

    given: dict[str, Any] = {
        "setpoints": {name: value for name, (value,) in assignments("--setpoint", setpoint or ()).items()},
        "moves": {name: value for name, (value,) in assignments("--move", move or ()).items()},
        "mode": mode,
        "learning": learning and learning == "on",
        "reset": reset or None,
        "model": model,
        "as_trained": as_trained or None,
        "untrusted": untrusted or None,
        "program": program,
        "delay": None if delay is None else _seconds(delay),
        "in_service": dict.fromkeys(in_service or (), True) | dict.fromkeys(out_of_service or (), False),
        "results": {name: value for name, (value,) in assignments("--result", result or ()).items()},
        "sampled_at": None if sampled is None else _moment(sampled),
        "confirmed": confirmed or None,
    }
    for name in sorted({*(in_service or ())} & {*(out_of_service or ())}):
        raise InputError(f"{name} cannot be both in and out of service")
    change = {key: value for key, value in given.items() if value not in (None, {})}
    if not change:
        raise typer.BadParameter("say what to change, such as --setpoint TAG=VALUE")
    folder = state_folder(plant_file, state)
    try:
        status = call(folder)
        resumes = reset and status["trip"] and (mode or status["requested_mode"]) == "auto"
        starts = program in status["programs"] and not (status["program"] and status["program"]["actions"])
        if starts and program:
            print(Facts(folder).outlook(program)["message"], file=sys.stderr)
            if (mode or status["requested_mode"]) != "auto":
                raise InputError("a program runs in auto: add --mode auto")
        if not yes and (mode == "auto" or ((resumes or starts) and sys.stdin.isatty())):
            first = f"Start {program}?" if starts else f"{first_moves(status)} Go ahead?"
            ask(f"In auto, nnedge moves the real plant. {first}")
        status = Facts(folder).completed(call(folder, change))
    except NotRunning:
        if list(change) != ["reset"] or not folder.is_dir():
            raise
        _reset_stopped(plant_file, folder)
        console.print(json.dumps({"trip": None}) if as_json else "No trip is latched now.")
    else:
        console.print(json.dumps(status, indent=2) if as_json else described(status))


def _seconds(text: str) -> float:
    if not (found := re.fullmatch(r"\s*(\d{1,9}(?:\.\d*)?)\s*(s|m|min|h)?\s*", text.lower())):
        raise InputError(f"--delay {text}: write it as 3600 (seconds), 90m or 6.5h")
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)


def _moment(text: str) -> float:
    """In seconds since 1970. A time of day is the latest one, by this machine's clock."""
    now = datetime.now()
    try:
        if clock := re.fullmatch(r"\s*(\d\d?):(\d\d)(?::(\d\d))?\s*", text):
            hour, minute, second = (int(part or 0) for part in clock.groups())
            moment = now.replace(hour=hour, minute=minute, second=second, microsecond=0)
            return (moment - timedelta(days=moment > now + timedelta(minutes=1))).timestamp()
        if ":" in text:
            return datetime.fromisoformat(text.strip()).timestamp()
        if not text.strip()[-1:].isdigit():  # 1430 is more likely a time of day than seconds
            return now.timestamp() - _seconds(text)
    except (ValueError, OverflowError, OSError):
        pass
    raise InputError(f"--sampled {text}: write it as 14:30, 2027-01-31T14:30, or how long ago: 90m or 6.5h")


def _reset_stopped(plant_file: Path, folder: Path) -> None:
    from nnedge.config import read_plant
    from nnedge.runtime.changes import reset_stored_trip

    reset_stored_trip(read_plant(plant_file), folder)

"""A commented plant.toml to start from, with the columns and ranges of a history."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from nnedge.config.file import explain
from nnedge.config.history import History as Settings
from nnedge.errors import InputError, nearest
from nnedge.history.merging import join_files
from nnedge.history.names import bare, match, quoted
from nnedge.history.parse.trends import read_sources
from nnedge.history.types import Ambiguous, Request, Source, Trend, typical_step

_FAULT_CODES = (9999, 9999.9, 9999.99, 99999, 32767, 32768, 65535)  # what instruments report when broken
_FILE = """\
# One control loop for nnedge. Next: nnedge inspect plant.toml HISTORY, then nnedge train.

[process]
{kind:26} # static: each row is a part that stands alone. dynamic: it has memory
{period:26} # {period_means}

# Every tag has one of three roles, which is the first word of its table:
#   [controlled.NAME]     what must stay at its setpoint
#   [manipulated.NAME]    what nnedge may move
#   [disturbances.NAME]   what is measured, and beyond our control
{assign}
{tags}

{history}# running = "Pump on"      # a column that says when the plant ran; shutdowns are left out

# [control]
# law = "predictive"       # or "inverse", "pid", "neuron"

# Only the commands that talk to the plant need [io] and the addresses.
# [io]
# url = "modbus-tcp://127.0.0.1:502?unit=1"
# heartbeat = "holding:1000:uint16"   # counts up in auto; the PLC takes over when it stops
{handshake}"""
_PERIODS = {
    "dynamic": "seconds between rows, and between scans",
    "static": "seconds between scans, at most a fifth of the time that a part can wait",
}
_HANDSHAKE = """\
# trigger = "holding:1001:uint16"     # counts the parts; without it, every scan is taken for a new part
# ack = "holding:1002:uint16"         # echoes that count once the part's moves are written
"""
_ASSIGN = """\
# The history's columns all start as disturbances. Change that word for the controlled and the
# manipulated tags, uncomment their `setpoint` or `safe`, and delete the tags that do not matter.
"""


@dataclass(frozen=True)
class _Column:
    heading: str
    unit: str = ""
    low: float = 0
    middle: float = 50
    high: float = 100
    recorded: bool = False
    smooth: bool = True  # each value is near the one before
    counter: bool = False  # it only numbers the rows, or holds a setting
    head: tuple[float, ...] = ()  # its first values


def starter(
    path: Path | None, kind: str | None, roles: Mapping[str, Sequence[str]], given: Mapping[str, str]
) -> str:
    """`roles` has the columns that the user gave each role, and `given` some keys of [history]."""
    named = [(name, role) for role, names in roles.items() for name in names]
    if path is None:
        named = named or [("level", "controlled"), ("valve", "manipulated")]
        columns, step, doubts = [_Column(name) for name, _ in named], 0.0, list[Ambiguous]()
    else:
        sources, doubts = _sources(path, kind == "static", given)
        columns, step = _columns(sources), 0.0 if kind == "static" else _step(sources[0])
        if not columns:
            raise InputError(f"{path}: no column holds numbers")
    kind = kind or _likely_kind(columns, step)
    timed = step and kind == "dynamic"  # parts may be hours apart, and the scan must not be
    settings = "".join(f"{key} = {quoted(value)}\n" for key, value in given.items())
    for doubt in doubts:
        # A period written from a guess would later confirm that guess.
        if timed and doubt.key in ("clock", "time_unit"):
            options = " or ".join(f"--{doubt.key.replace('_', '-')} {choice}" for choice in doubt.choices)
            raise InputError(f"{path}: {doubt.problem}. Add {options}, which sets history.{doubt.key}")
        settings += f"# Choose one: {doubt.problem}.\n"
        settings += "".join(f"# {doubt.key} = {quoted(choice)}\n" for choice in doubt.choices)
    return _FILE.format(
        kind=f'kind = "{kind}"',
        period=f"period = {_tidy_period(step if timed else 1)!r}",
        period_means=_PERIODS[kind] + (", as in the history" if timed else ": set this"),
        handshake=_HANDSHAKE * (kind == "static"),
        assign="" if named else _ASSIGN,
        tags="\n\n".join(_tables(columns, named)),
        history=f"[history]\n{settings}" if settings else "# [history]\n",
    )


def _sources(path: Path, static: bool, given: Mapping[str, str]) -> tuple[list[Source], list[Ambiguous]]:
    """No plant.toml can settle a doubt yet, so take the first reading and leave the choice in the file."""
    chosen, doubts = dict(given), list[Ambiguous]()
    while True:
        try:
            return read_sources(path, Request(Settings.model_validate(chosen), static=static)), doubts
        except Ambiguous as doubt:
            chosen[doubt.key] = doubt.choices[0]
            doubts.append(doubt)
        except ValidationError as error:
            raise InputError("; ".join(explain(error))) from None


def _columns(sources: list[Source]) -> list[_Column]:
    trends = {key: trend for source in sources for key, trend in source.trends.items()}
    rows = max((len(trend.values) for trend in trends.values()), default=0)
    return [column for trend in trends.values() if (column := _column(trend, rows))]


def _column(trend: Trend, rows: int) -> _Column | None:
    values = trend.values[(np.abs(trend.values) < 1e30) & ~np.isin(np.abs(trend.values), _FAULT_CODES)]
    if not len(values):
        return None
    low, middle, high = np.quantile(values, [0, 0.5, 1]).tolist()
    steps = np.diff(values)
    smooth = bool(np.square(steps).sum() / rows < values.var())  # twice the variance if rows are unrelated
    counter = rows > 20 and bool((steps == 1).sum() >= 0.95 * len(steps))
    return _Column(trend.heading, trend.unit, low, middle, high, True, smooth, counter, tuple(values[:2000]))


@np.errstate(invalid="ignore")
def _step(source: Source) -> float:
    """The seconds between the entries of the busiest tag; 0 if there are no times."""
    if source.clock == "none":
        return 0.0
    ((trends, _),) = join_files([source], dict.fromkeys(source.trends, np.inf), [])
    return typical_step(max((trend.times for trend in trends.values()), key=len))


@np.errstate(all="ignore")
def _likely_kind(columns: list[_Column], step: float) -> str:
    """A process with memory changes smoothly, and few lines make several parts a second."""
    moving = [column for column in columns if column.low < column.high and not column.counter]
    rough = np.array(list(zip(*(column.head for column in moving if not column.smooth), strict=False)))
    smooth = sum(column.smooth for column in moving)
    # On a line, a rough move makes a rough result. Rough columns that are unrelated are test signals.
    related = np.abs(np.triu(np.atleast_2d(np.corrcoef(rough.T)), 1)).max() if len(rough) > 500 else 1
    tested = smooth and related < 0.1
    return "dynamic" if 2 * smooth + bool(step) > len(moving) or tested or 0 < step < 0.9 else "static"


def _tidy_period(step: float) -> float:
    step = max(step, 1e-4)  # the least that plant.toml takes
    rounded = (float(f"{step:.{digits}g}") for digits in (2, 3, 6))
    return next(period for period in rounded if abs(period / step - 1) < 0.005)


def _tables(columns: list[_Column], named: list[tuple[str, str]]) -> list[str]:
    headings = [column.heading for column in columns]
    named = [(f"column {name}" if f"column {name}" in headings else name, role) for name, role in named]
    found = match([name for name, _ in named], headings)
    for name in [name for name, _ in named if name not in found]:
        raise InputError(
            f"no column of numbers is called '{name}'; did you mean '{nearest(name, headings)}'?"
        )
    role_of = {found[name]: role for name, role in named}
    if len(role_of) < len(named):
        raise InputError("a column is named twice; give each one role")
    names, used, unused = list(map(bare, headings)), list[str](), list[str]()
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        name = name if names.count(name) == 1 else column.heading
        lines = _tag(name, column, role_of.get(index, "disturbances" if named else None))
        if index in role_of or not (named or column.counter):
            used.append("\n".join([*lines, f'# address = "holding:{2 * len(used)}:float32"']))
        else:
            unused.append("\n".join(f"# {line}" for line in lines))
    return used + unused


def _tag(name: str, column: _Column, role: str | None) -> list[str]:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)
    # An actuator may go only where it has been, until the user says otherwise.
    moved = role == "manipulated" and column.low < column.high
    # A controlled reading that clamps must do so at its range's end, or it would be taken for frozen.
    clamps = column.low == 0 or column.high == 100
    overshoots = role == "disturbances" or (role == "controlled" and not clamps)
    low, high = _room(column, overshoots) if column.recorded and not moved else (column.low, column.high)
    meaning = "never left" if role == "manipulated" else "a reading outside it is bad"
    seen = f"; the history has {column.low:.6g} to {column.high:.6g}" if column.recorded else ""
    lines = [f"[{role or 'disturbances'}.{key}]", _line(f"range = [{low!r}, {high!r}]", meaning + seen)]
    setpoint = f"setpoint = {float(f'{column.middle:.8g}')!r}"
    if role == "controlled":
        # Inside the range, since a reading beyond that is bad, and trips nothing.
        seen_ends = (column.low, column.high) if column.recorded else (column.middle,) * 2
        trip = [float(f"{(end + near) / 2:.8g}") for end, near in zip((low, high), seen_ends, strict=True)]
        lines += [setpoint, _line(f"# trip = {trip}", "outside it, control stops until a reset")]
    elif role == "manipulated":
        lines += [
            _line('safe = "hold"', "when auto stops: a value to write, or hold, if the PLC takes over"),
            _line(f"# max_step = {(high - low) / 10:.2g}", "the largest change in one step"),
        ]
    elif role is None:
        lines += [
            _line(f"# {setpoint}", "if controlled"),
            _line('# safe = "hold"', "if manipulated; or a value"),
        ]
    if column.unit:
        lines.append(f"unit = {quoted(column.unit)}")
    if re.fullmatch(r"column \d+", column.heading):
        lines.append(column.heading.replace(" ", " = "))
    elif name != column.heading:
        lines.append(f"column = {quoted(column.heading)}")
    return lines


def _room(column: _Column, overshoots: bool) -> tuple[float, float]:
    """Round limits around what was seen. Unless it `overshoots`, they keep to 0 and to 100% as it did."""
    span = column.high - column.low or 4 * abs(column.high) or 400
    digits = -math.floor(math.log10(span / 2))
    low = round(math.floor((column.low - span / 4) * 10.0**digits) / 10.0**digits, digits)
    high = round(math.ceil((column.high + span / 4) * 10.0**digits) / 10.0**digits, digits)
    if overshoots:  # a healthy sensor at rest reads a little below zero, so 0 is no end for it
        return low or -(10.0**-digits), high
    percent = column.high == 100 or (column.unit == "%" and column.high < 100)
    return max(low, 0.0) if column.low >= 0 else low, min(high, 100.0) if percent else high


def _line(setting: str, comment: str) -> str:
    return f"{setting:26} # {comment}"

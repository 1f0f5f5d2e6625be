"""A commented plant.toml to start from, with the columns and ranges of a history."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnedge.config.history import History as Settings
from nnedge.errors import InputError, nearest
from nnedge.history.clocks import typical_step
from nnedge.history.findings import Ambiguous, Request, Source, Trend
from nnedge.history.merging import timelines
from nnedge.history.names import bare, match, quoted
from nnedge.history.sources import read_sources

_FAULT_CODES = (9999, 9999.9, 9999.99, 99999, 32767, 32768, 65535)  # what instruments report when broken
_ROLES = """\
# Every tag has one of three roles, which is the first word of its table:
#   [controlled.NAME]     what must stay at its setpoint
#   [manipulated.NAME]    what nnedge may move
#   [disturbances.NAME]   what is measured, and beyond our control"""
_ASSIGN = """\
# The history's columns all start as disturbances. Change that word for the controlled and the
# manipulated tags, uncomment their `setpoint` or `safe`, and delete the tags that do not matter."""
_REST = """\
# [history]
# running = "Pump on"      # a column that says when the plant ran; shutdowns are left out

# [control]
# law = "predictive"       # or "inverse", "pid", "neuron"

# Only the commands that talk to the plant need [io] and the addresses.
# [io]
# url = "modbus-tcp://127.0.0.1:502?unit=1"
# heartbeat = "holding:100:uint16"   # counts up in auto; the PLC takes over when it stops
"""


@dataclass(frozen=True)
class _Column:
    heading: str
    unit: str
    low: float
    middle: float
    high: float
    smooth: bool = True  # each value is near the one before


def starter(path: Path | None, kind: str | None, roles: Mapping[str, Sequence[str]]) -> str:
    """`roles` lists the columns that the user has already given each role."""
    period, settled = None, list[Ambiguous]()
    if path is None:
        roles = roles if any(roles.values()) else {"controlled": ["level"], "manipulated": ["valve"]}
        columns = [_Column(name, "", 0, 50, 100) for names in roles.values() for name in names]
    else:
        sources = _sources(path, kind == "static", settled)
        trends = {key: trend for source in sources for key, trend in source.trends.items()}
        rows = max((len(trend.values) for trend in trends.values()), default=0)
        columns = [column for trend in trends.values() if (column := _column(trend, rows))]
        if not columns:
            raise InputError(f"{path}: no column holds numbers")
        if kind != "static" and sources[0].clock != "none":
            with np.errstate(invalid="ignore"):
                run = timelines(sources[:1], dict.fromkeys(trends, np.inf), [])[0][0]
            period = typical_step(max((trend.times for trend in run.values()), key=len))

    headings = [column.heading for column in columns]
    named = [(name, role) for role, names in roles.items() for name in names]
    found = match([name for name, _ in named], headings)
    for name in [name for name, _ in named if name not in found]:
        raise InputError(
            f"{path}: no column of numbers is called '{name}'; did you mean '{nearest(name, headings)}'?"
        )
    role_of = {found[name]: role for name, role in named}
    if len(role_of) < len(named):
        raise InputError("a column is named twice; give each one role")

    names = [bare(heading) for heading in headings]
    tables = [
        _tag(
            name if names.count(name) == 1 else column.heading, column, role_of.get(index), bool(named), path
        )
        for index, (name, column) in enumerate(zip(names, columns, strict=True))
    ]
    tables.sort(key=lambda table: table.startswith("#"))
    smooth = [column.smooth for column in columns if column.low < column.high]
    kind = kind or ("dynamic" if 2 * sum(smooth) + bool(period) > len(smooth) else "static")
    period = period if kind == "dynamic" else None  # parts may be hours apart, and the scan must not be
    measured = ", as in the history" if period else ": set this"
    process = "\n".join(
        [
            "[process]",
            _line(f'kind = "{kind}"', "static: each row is a part that stands alone. dynamic: it has memory"),
            _line(f"period = {_tidy_period(period or 1)!r}", f"seconds between scans{measured}"),
        ]
    )
    rest = _REST
    if settled:
        choices = "".join(
            f"# Choose one: {doubt.problem}.\n" + "".join(f'# {doubt.key} = "{c}"\n' for c in doubt.choices)
            for doubt in settled
        )
        rest = rest.replace("# [history]\n", f"[history]\n{choices}")
    title = "# One control loop for nnedge. Next: nnedge inspect plant.toml HISTORY, then nnedge train."
    return "\n\n".join([title, process, _ROLES if named else f"{_ROLES}\n{_ASSIGN}", *tables, rest])


def _sources(path: Path, static: bool, settled: list[Ambiguous]) -> list[Source]:
    """No plant.toml can settle a doubt yet, so take the first reading and leave the choice in the file."""
    while True:
        try:
            settings = Settings.model_validate({doubt.key: doubt.choices[0] for doubt in settled})
            return read_sources(path, Request(settings, static=static))
        except Ambiguous as doubt:
            settled.append(doubt)


def _column(trend: Trend, rows: int) -> _Column | None:
    values = trend.values[np.abs(trend.values) < 1e30]
    values = values[~np.isin(np.abs(values), _FAULT_CODES)]
    if not len(values):
        return None
    low, middle, high = np.quantile(values, [0, 0.5, 1]).tolist()
    smooth = low < high and np.square(np.diff(values)).sum() / rows < 0.5 * values.var()
    return _Column(trend.heading, trend.unit, low, middle, high, bool(smooth))


def _tidy_period(step: float) -> float:
    step = max(step, 1e-4)  # the least that plant.toml takes
    return next(
        period for digits in (2, 3, 6) if abs((period := float(f"{step:.{digits}g}")) / step - 1) < 0.005
    )


def _room(column: _Column) -> tuple[float, float]:
    """Round limits with room around what was seen, which keep to 0 and to 100% as the values did."""
    span = column.high - column.low or 4 * abs(column.high) or 400
    digits = -math.floor(math.log10(span / 2))
    low = round(math.floor((column.low - span / 4) * 10.0**digits) / 10.0**digits, digits)
    high = round(math.ceil((column.high + span / 4) * 10.0**digits) / 10.0**digits, digits)
    percent = column.high == 100 or (column.unit == "%" and column.high < 100)
    return max(low, 0.0) if column.low >= 0 else low, min(high, 100.0) if percent else high


def _tag(name: str, column: _Column, role: str | None, roles_given: bool, path: Path | None) -> str:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)
    # An actuator may go only where it has been, until the user says otherwise.
    moved = role == "manipulated" and column.low < column.high
    low, high = (column.low, column.high) if moved or path is None else _room(column)
    meaning = "never left" if role == "manipulated" else "a reading outside it is bad"
    seen = f"; the history has {column.low:.6g} to {column.high:.6g}" if path else ""
    lines = [f"[{role or 'disturbances'}.{key}]", _line(f"range = [{low!r}, {high!r}]", meaning + seen)]
    setpoint = f"setpoint = {float(f'{column.middle:.8g}')!r}"
    if role == "controlled":
        lines += [setpoint, _line(f"# trip = [{low!r}, {high!r}]", "outside it, control stops until a reset")]
    elif role == "manipulated":
        lines += [
            _line('safe = "hold"', "when auto stops: a value to write, or hold, if the PLC takes over"),
            _line(f"# max_step = {(high - low) / 10:.2g}", "the largest change in one step"),
        ]
    elif not roles_given:
        lines += [
            _line(f"# {setpoint}", "if controlled"),
            _line('# safe = "hold"', "if manipulated; or a value"),
        ]
    lines += [f"unit = {quoted(column.unit)}"] * bool(column.unit)
    lines += [f"column = {quoted(column.heading)}"] * (name != column.heading)
    lines += ['# address = "holding:0:float32"'] * bool(role)
    return "\n".join(f"# {line}" if roles_given and not role else line for line in lines)


def _line(setting: str, comment: str) -> str:
    return f"{setting:26} # {comment}"

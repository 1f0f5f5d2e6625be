"""Reading plant.toml, with errors that name the file, the key and the fix."""

import re
import tomllib
from os import PathLike
from pathlib import Path

from charset_normalizer import from_bytes
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nnedge.config.plant import Plant
from nnedge.errors import InputError

MAX_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what editors save
_HISTORIES = (".csv", ".tsv", ".xlsx", ".xls", ".lvm")
_UNION_MEMBER = re.compile(r"(float|str|constrained-int)$|literal\[")
_EXAMPLES = {
    "process": '[process] with kind = "static" and period = 1.0',
    "controlled": "[controlled.NAME] with range and setpoint",
    "manipulated": "[manipulated.NAME] with range and safe",
    "kind": 'kind = "static" or kind = "dynamic"',
    "period": "period = 1.0 (seconds)",
    "range": "range = [0, 100]",
    "trip": "trip = [10, 90]",
    "limits": "limits = [10, 90], or limits = [-inf, 90]",
    "priority": "priority = 2 (from 1 up; higher numbers give way first)",
    "sampled": "sampled = { delay = 3600, max_age = 43200 } (seconds)",
    "max_age": "max_age = 600 (seconds)",
    "setpoint": "setpoint = 50",
    "safe": 'safe = 0, or safe = "hold"',
    "column": 'column = "TT-104", or column = 2 (counted from 1)',
    "url": 'url = "modbus-tcp://127.0.0.1:502?unit=1"',
}


def read_plant(path: str | PathLike[str]) -> Plant:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if Path(path).suffix.lower() in _HISTORIES:
        raise InputError(f"{path} looks like a history; name plant.toml first, and the histories after it")
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than 1 MB, so it is not a plant.toml")
    text = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False).best()
    if text is None:
        raise InputError(f"{path}: not a text file; save it as UTF-8")
    return parse_plant(str(text), str(path))


def parse_plant(text: str, source: str = "plant.toml") -> Plant:
    lines = text.splitlines()
    try:
        return Plant.model_validate(tomllib.loads("\n".join(lines)))
    except RecursionError:
        raise InputError(f"{source}: values are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1 if place else -1].strip()
        raise InputError(
            f"{source}: {error}: {line[:100]}\n"
            'Write each key once, text in straight quotes ("…") and decimals with a point (1.5).'
        ) from None
    except ValidationError as error:
        raise InputError("\n".join(f"{source}: {problem}" for problem in explain(error))) from None
    except ValueError:
        raise InputError(f"{source}: a number has too many digits") from None


def explain(error: ValidationError) -> list[str]:
    return list(dict.fromkeys(_explain(details) for details in error.errors()))


def _explain(details: ErrorDetails) -> str:
    # pydantic appends list positions and the names of a union's members to the key.
    keys = [key for key in details["loc"] if isinstance(key, str) and not _UNION_MEMBER.match(key)]
    if details["type"] == "value_error":
        problem = details["msg"].removeprefix("Value error, ")
    elif keys and keys[-1] in _EXAMPLES and details["type"] != "greater_than_equal":
        fault = "missing" if details["type"] == "missing" else f"{details['input']!r:.60} is not valid"
        problem = f"{fault}; write, for example, {_EXAMPLES[keys[-1]]}"
    elif details["type"] == "json_invalid":
        problem = details["msg"]
    elif details["type"] == "missing":
        problem = "missing; add it"
    elif details["type"] in ("model_type", "dict_type"):
        problem = f"must be a table, such as [{'.'.join(keys)}]"
    else:
        problem = f"{details['input']!r:.60} is not valid; it{details['msg'].removeprefix('Input')}"
    return f"{'.'.join(keys)}: {problem}" if keys else problem

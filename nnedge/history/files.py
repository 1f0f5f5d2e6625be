"""Opening a text file or a workbook, so that both read as lines of text."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from charset_normalizer import CharsetMatch, from_bytes

from nnedge.errors import InputError, nearest
from nnedge.history.findings import Request

MAX_BYTES = 1 << 30
HEAD = 1 << 17  # how much of a file its encoding and layout are judged by
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "gb18030", "cp932", "cp949", "cp950", "cp850", "mac_roman"),
]
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook; save it as plain .xlsx or CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"%PDF": "a PDF; export the data as CSV",
    b"SQLite format": "a database; export the data as CSV",
}


def open_texts(path: Path, request: Request) -> Iterator[tuple[str, str, TextIO]]:
    """The title, encoding and text of each of a workbook's sheets. A text file is one, with no title."""
    with path.open("rb") as file:
        _limit(path.stat().st_size)
        if not file.seekable():
            raise InputError("this is a pipe or a device; save the history to a file")
        head = file.read(HEAD)
        for signature, problem in _OTHER_FORMATS.items():
            if head.startswith(signature):
                raise InputError(f"this file is {problem}")
        if head.startswith(b"PK\x03\x04"):
            for title, text in _sheets(file, request.settings.sheet):
                yield title, "Excel workbook", text
        else:
            encoding = request.settings.encoding or _encoding(head, request.columns)
            file.seek(0)
            yield "", encoding.replace("_", "-"), io.TextIOWrapper(file, encoding, errors="replace")


def _limit(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{size / 2**30:.1f} GB is past the limit of 1 GB; export fewer tags or a shorter time"
        )


def _encoding(head: bytes, names: tuple[str, ...]) -> str:
    if len(head) == HEAD:  # end on a whole character
        head = head[: next((end for end in range(HEAD, 0, -4) if head[end - 1] < 0x30), HEAD)]
    guesses = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
    if not guesses:
        raise InputError("this is not a text file; export the history as CSV or .xlsx")

    def merit(guess: CharsetMatch) -> tuple[int, bool, float, int]:
        # Numbers say little about a code page, but the right one spells the tags' names.
        text = str(guess).casefold()
        unicode = guess.encoding in ("ascii", "utf_8") and 4 * text.count("\0") < len(text)
        rank = min((_ENCODINGS.index(e) for e in guess.could_be_from_charset if e in _ENCODINGS), default=0)
        return sum(name.casefold() in text for name in names), unicode, -round(guess.chaos, 1), -rank

    return _ENCODINGS[-max(map(merit, guesses))[-1]]


def _sheets(file: io.BufferedReader, wanted: str | None) -> Iterator[tuple[str, TextIO]]:
    from openpyxl import load_workbook

    try:
        _limit(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it skips
            sheets: Any = load_workbook(file, read_only=True, data_only=True).worksheets
            titles = [sheet.title for sheet in sheets]
            if wanted and wanted not in titles:
                raise InputError(f"there is no sheet '{wanted}'; did you mean '{nearest(wanted, titles)}'?")
            texts = []
            for sheet in sheets:
                if sheet.title == wanted or (not wanted and sheet.sheet_state == "visible"):
                    sheet.reset_dimensions()  # some programs state a wrong size
                    text = io.StringIO()
                    rows = (map(_cell_text, row) for row in islice(sheet.iter_rows(), 1 << 20))
                    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
                    text.seek(0)
                    texts.append((sheet.title, text))
    except InputError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many kinds on damaged bytes
        raise InputError(
            f"this is not a sound .xlsx workbook ({error}); unpack it, or save it as CSV"
        ) from None
    return iter(texts)


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if type(value) in (int, float) and cell.number_format.endswith("0%"):
        value = round(value * 100, 12)  # as the sheet shows it
    if isinstance(value, float) and repr(value)[-4:-3] == ".":
        return f"{value!r}0"  # a fourth decimal, so that it cannot pass for thousands
    return "" if value is None else str(value)

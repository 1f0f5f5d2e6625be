"""Opening a text file or a workbook, so that both read as lines of text."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from charset_normalizer import from_bytes

from nnedge.config.history import History as Settings
from nnedge.errors import InputError, nearest

MAX_BYTES = 1 << 30
WORKBOOK = "Excel workbook"
_SAMPLE_BYTES = 1 << 22
_SHEET_ROWS = 1 << 20  # Excel's own limit
# A table has too few words to tell one code page from another, so the others need the `encoding` setting.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook; save it as plain .xlsx or CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"%PDF": "a PDF; export the data as CSV",
    b"SQLite format": "a database; export the data as CSV",
}


class Text(NamedTuple):
    lines: TextIO
    encoding: str
    sheet: str = ""


def open_texts(path: Path, settings: Settings) -> Iterator[Text]:
    """The text of a file, or of each sheet of a workbook."""
    with path.open("rb") as file:
        _limit(path.stat().st_size)
        if not file.seekable():
            raise InputError("this is a pipe or a device; save the history to a file")
        head = file.read(_SAMPLE_BYTES)
        for signature, problem in _OTHER_FORMATS.items():
            if head.startswith(signature):
                raise InputError(f"this file is {problem}")
        if head.startswith(b"PK\x03\x04"):
            yield from _sheets(file, settings.sheet)
            return
        # In every encoding, a character ends at a multiple of four bytes whose last is a control or a mark.
        whole = next((end for end in range(len(head) // 4 * 4, 0, -4) if head[end - 1] < ord("0")), 0)
        guess = from_bytes(head[:whole], threshold=10, cp_isolation=_ENCODINGS).best()
        if not (encoding := settings.encoding or (guess and guess.encoding)):
            raise InputError("this is not a text file; export the history as CSV or .xlsx")
        file.seek(0)
        yield Text(io.TextIOWrapper(file, encoding, errors="replace"), encoding.replace("_", "-"))


def _limit(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{size / 2**30:.1f} GB is past the limit of 1 GB; export fewer tags or a shorter time"
        )


def _sheets(file: io.BufferedReader, wanted: str | None) -> Iterator[Text]:
    from openpyxl import load_workbook

    try:
        _limit(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it skips
            sheets: Any = load_workbook(file, read_only=True, data_only=True).worksheets
        titles = [sheet.title for sheet in sheets]
        if wanted and wanted not in titles:
            raise InputError(f"there is no sheet '{wanted}'; did you mean '{nearest(wanted, titles)}'?")
        for sheet in sheets:
            if sheet.title == wanted or (not wanted and sheet.sheet_state == "visible"):
                yield Text(_sheet_text(sheet), WORKBOOK, sheet.title)
    except InputError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many kinds on damaged bytes
        raise InputError(
            f"this is not a sound .xlsx workbook ({error}); unpack it, or save it as CSV"
        ) from None


def _sheet_text(sheet: Any) -> TextIO:
    sheet.reset_dimensions()  # some programs state a wrong size
    text = io.StringIO()
    with warnings.catch_warnings(action="ignore"):
        rows = (map(_cell_text, row) for row in islice(sheet.iter_rows(), _SHEET_ROWS))
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    text.seek(0)
    return text


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if type(value) in (int, float) and cell.number_format.endswith("0%"):
        value = round(value * 100, 12)  # as the sheet shows it
    text = "" if value is None else str(value)
    # A fourth decimal keeps a number such as 12.345 from passing for thousands.
    return f"{text}0" if isinstance(value, float) and text[-4:-3] == "." else text

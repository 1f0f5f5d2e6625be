"""Dates and times of day as they are written.

They come in any format and language, so they are cut in two: the time of day, which is numbers between
colons, and the rest, which recurs all day and is read once.
"""

import re
from contextlib import suppress
from datetime import date, timedelta, timezone
from functools import cache
from itertools import islice

import numpy as np

from nnedge.history.parse.cells import Cells, Packed, factorize, texts
from nnedge.history.types import Ambiguous, filled_down
from nnedge.records import Array

Parts = dict[str, Cells]  # of a time
HOUR, DAY = 3600.0, 86400.0
SERIAL_EPOCH = 25569  # 1970-01-01 in a spreadsheet's count of days
_EPOCH = date(1970, 1, 1)
_MONTHS = (
    *("jan|ene|gen", "f[eé][bv]", "m[aä]r|mrz|mrt|maa", "a[pvb]r", "ma[iyg]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ao[uû]|ago", "se[pt]", "o[ckut]t", "nov", "d[eéi][czs]"),
)
_MONTH = re.compile(rf"(?i)(?<![^\W\d_])(?:{'|'.join(f'({month})' for month in _MONTHS)})[^\W\d_]*")
_DATE_IN_WORDS = re.compile(r"\d\d?\W{0,2}[^\W\d]{3,9}\W{0,2}\d\d|\d\d?\w{0,2},? \d{4}")
_DATE_IN_DIGITS = re.compile(
    r"(?<![\w.])(?:\d{4}|\d\d?)([-/.]) ?\d\d?\1 ?(?:\d{4}|\d\d?)(?![\d.,]\d)|\d{4}[年년]"
    r"|^(?:19|20)\d\d[01]\d[0-3]\d[T_ ]?[0-2]\d[0-5]\d[0-5]\d"
)
_LOOKS_TIMED = re.compile(
    r"(?:^|[ T_#午後前]|\d-)\d+:\d\d?(?::\d\d?)?(?:[.,:;]\d+)?(?:$|[ Z+-]|[aApP]\.?[mM])"
)
_RUN_TOGETHER = re.compile(r"[|\t]|;(?!\d{3}$)|,.*,.*,")  # RSLogix writes 23:57:00;250
_HALF_DAY = re.compile(r"(?i)(?<![a-z])(?:(a\.? ?m\b\.?|上午|午前|오전)|(p\.? ?m\b\.?|下午|午後|오후))")
_ZONE = re.compile(r"\s*(?:(?:Z|UTC|GMT)?\s*([-+])(\d\d?):?(\d\d)?(?![-\d])|(?:Z|UTC|GMT)\b)")


def is_stamp(cell: str) -> bool:
    """Whether a cell is a date, a time of day or both, with no other cell run into it."""
    if len(cell) > 80 or not (_LOOKS_TIMED.search(cell) or has_date(cell)):
        return False
    return not _RUN_TOGETHER.search(cell) and len(re.findall(r"\d+", cell)) <= 9


def has_date(cell: str) -> bool:
    return bool(_DATE_IN_DIGITS.search(cell) or (_DATE_IN_WORDS.search(cell) and _MONTH.search(cell)))


def split_stamps(cells: Cells) -> Parts:
    """The `day` as text or None, the `seconds` from its start, and the `offset` from UTC if it is stated."""
    stamps, first = cells.tolist(), islice(filter(None, cells), 50)
    if not any(re.search(r":\d\d", stamp) and not re.search(r"\d{4}:", stamp) for stamp in first):
        stamps = list(map(cache(_with_colons), stamps))
    packed = Packed.of(stamps)
    hour, minute, second, milli = packed.cut_times()
    codes, rests = factorize(packed.texts())
    days, *marks = zip(*map(_around_the_time, rests), strict=True)
    half, offset = np.array(marks)[:, codes]
    hour = np.where(np.isnan(half) | (hour > 12), hour, hour % 12 + half)
    seconds = hour * HOUR + minute * 60 + second + milli / 1000
    seconds[(texts(days) == "-")[codes]] *= -1  # before a trigger
    # Spreadsheets leave midnight out, so a day alone is a time too.
    timed = np.array(["\n" in text or has_date(text) or text.strip().isdecimal() for text in rests])
    seconds[~timed[codes] | (minute >= 60) | (second >= 61)] = np.nan
    written = texts(day if rest else None for day, rest in zip(days, rests, strict=True))
    return {"day": written[codes], "seconds": seconds, "offset": offset}


def _with_colons(stamp: str) -> str:
    """Respell times such as 20250314T235700, 14.03.2025 23.57.00, 14MAR2025:23:57:00 and 23h57m00s."""
    stamp = re.sub(r"(\d)[h时時시] ?(\d\d?)[m分분] ?(\d\d?)[s秒초]", r"\1:\2:\3", stamp)
    time = r"(?:(?<=^\d{8})|(?<=\d\d)[T_ :-])(\d\d?)([.:-]?)(\d\d)\3(\d\d)(?=$|[.,Z+ -])"
    return re.sub(r"^(.{8,}?)" + time, r"\1 \2:\4:\5", stamp.strip())


def _around_the_time(text: str) -> tuple[str, float, float]:
    """The day, the hour at which the AM or PM begins, and the offset. A line end stands for the time."""
    mark = _HALF_DAY.search(text)
    half = np.nan if mark is None else 0 if mark[1] else 12
    before, _, after = _HALF_DAY.sub("", text).partition("\n")
    if not (zone := _ZONE.match(after)):
        return f"{before} {after}".strip(), half, np.nan
    year = "".join(re.findall(r" \d{4}$", after[zone.end() :]))
    return f"{before}{year}".strip(), half, _offset(zone)


def _offset(zone: re.Match[str]) -> float:
    return (int(zone[2] or 0) * HOUR + int(zone[3] or 0) * 60) * (-1 if zone[1] == "-" else 1)


def named_zone(heading: str) -> timezone | None:
    """That of a heading such as 'Date Time, GMT-04:00'."""
    zone = _ZONE.match(re.sub(r".*?\b(?=UTC|GMT)|.*", "", heading.upper().replace("−", "-"), count=1))
    return timezone(timedelta(seconds=_offset(zone))) if zone and abs(_offset(zone)) < DAY else None


def day_starts(days: Cells, stated_order: str | None) -> Array:
    """The start of each day in seconds since 1970, or NaN. A date may be written only where it changes."""
    codes, dates = factorize(days)
    codes = filled_down(codes, np.array([text is not None for text in dates])[codes])
    orders = [stated_order] if stated_order else ["dmy", "mdy", "ymd"]
    readings = {order: np.array([_day_number(text or "", order) for text in dates]) for order in orders}

    def merit(order: str) -> tuple[int, bool]:
        """How many days it can read, and whether they then follow each other."""
        known = readings[order][np.isfinite(readings[order])]
        steps = np.diff(np.unique(known))
        return len(known), bool(2 * (steps == 1).sum() > len(steps))

    best = max(map(merit, orders))
    first, *rivals = (order for order in orders if merit(order) == best)
    if first == "dmy" and "mdy" in rivals:
        differ = texts(dates)[np.abs(readings["dmy"] - readings["mdy"]) > 0]
        # Dates with points put the day first wherever they are used.
        if len(differ) and not re.search(r"\d\. ?\d+\.", differ[0]):
            problem = f"the date '{differ[0]}' could have the day or the month first"
            raise Ambiguous(problem, "date_order", "dmy", "mdy")
    return np.asarray(readings[first][codes] * DAY)


def _day_number(text: str, order: str) -> float:
    if elapsed := re.fullmatch(r"(\d{1,4})(?: ?days?,?|d|\.)", text):
        return float(elapsed[1])
    fields = re.findall(r"\d+", re.sub(r"^\D*(\d{4})(\d\d)(\d\d)\b", r"\1 \2 \3", text[:60]))
    months = [month.lastindex for month in _MONTH.finditer(text)]
    if len(fields) == 1 and len(fields[0]) == 5:
        return float(fields[0]) - SERIAL_EPOCH
    if months and len(fields) == 2:
        fields.insert(1, str(months[-1]))
        order = order.replace("mdy", "dmy")
    if len(fields) == 3:
        of = dict(zip("ymd" if len(fields[0]) == 4 else order, fields, strict=True))
        year = int(of["y"]) + 2000 * (len(of["y"]) <= 2)  # .NET writes the year 0001 for no time
        with suppress(ValueError, OverflowError):
            return (date(year, int(of["m"]), int(of["d"])) - _EPOCH).days
    return np.nan

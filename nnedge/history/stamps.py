"""Dates and times of day as they are written."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from nnedge.history.findings import Ambiguous
from nnedge.records import Array

DAY = 86400.0
SERIAL_EPOCH = 25569  # 1970-01-01 in a spreadsheet's count of days
_ORDERS = ("dmy", "mdy", "ymd")
TIME_WORD = re.compile(
    r"time|elapsed|epoch|unix|stamp|date|datum|zeit|temps\b|heure|tiempo|tempo\b|hora\b|fecha|tijd|czas|время|дата"
    r"|时间|時間|時刻|日期|시간|^(t|ts|s|secs?|seconds?|ms|millis(econds)?|mins?|minutes?|hours?|days?)\b(?!.*[a-z]{4})",
    re.IGNORECASE,
)
_MONTHS = (
    *("jan|ene|gen", "f[eé][bv]", "m[aä]r|mrz|mrt|maa", "a[pvb]r", "ma[iyg]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ao[uû]|ago", "se[pt]", "o[ckut]t", "nov", "d[eéi][czs]"),
)
_MONTH = re.compile(rf"(?i)(?<![^\W\d_])(?:{'|'.join(f'({month})' for month in _MONTHS)})[^\W\d_]*")
_DATE = re.compile(
    r"(?<![\w.])(?:\d{4}|\d\d?)([-/.]) ?\d\d?\1 ?(?:\d{4}|\d\d?)(?![\d.,]\d)|\d{4}[年년]"
    r"|^(?:19|20)\d\d[01]\d[0-3]\d[T_ ]?[0-2]\d[0-5]\d[0-5]\d"
)
_CLOCK = re.compile(r"(?:^|[ T_#午後前]|\d-)\d+:\d\d?(?::\d\d?)?(?:[.,:]\d+)?(?:$|[ Z+-]|[aApP]\.?[mM])")
_MINUTES = re.compile(r"(\d\d?)(?::(\d\d?))?(?:([.,:])(\d+))?(.*)", re.DOTALL)
_HALF_DAY = re.compile(r"(?i)(?<![a-z])(?:(a\.? ?m\b\.?|上午|午前|오전)|(p\.? ?m\b\.?|下午|午後|오후))")
_ZONE = re.compile(r"(?:Z|UTC|GMT)?\s*([-+])(\d\d?):?(\d\d)?(?![-\d])|(?<![A-Z])(?:Z|UTC|GMT)\b")


def is_stamp(cell: str) -> bool:
    """Whether a cell is a date, a time of day or both, with no other cell run into it."""
    if len(cell) > 60 or re.search(r"[;|\t]|,.*,.*,", cell) or len(re.findall(r"\d+", cell)) > 9:
        return False
    return bool(_CLOCK.search(cell)) or has_date(cell)


def has_date(cell: str) -> bool:
    named = _MONTH.search(cell) and re.search(
        r"(?i)\d\d?\W{0,2}[^\W\d]{3,9}\W{0,2}\d\d|\d\d?\w{0,2},? \d{4}", cell
    )
    return bool(named or _DATE.search(cell))


def split_stamps(cells: "pd.Series[str]") -> pd.DataFrame:
    """The `day` as text, the `seconds` into it, and the `offset` from UTC if it is stated.

    Cut at its first colon, a stamp has two halves that each recur often, so each is read once.
    """
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    stamps = list(map(str, distinct.tolist()))
    if not any(
        re.search(r"(?<!\d{4}):\d\d", stamp) and not re.search(r"\d{4}:", stamp) for stamp in stamps[:50]
    ):
        stamps = [_with_colons(stamp) for stamp in stamps]
    lefts = [stamp[: stamp.find(":") + 1 or None] for stamp in stamps]
    rights = [stamp[len(left) :] for stamp, left in zip(stamps, lefts, strict=True)]
    left_codes, distinct_lefts = pd.factorize(np.array(lefts, object))
    right_codes, distinct_rights = pd.factorize(np.array(rights, object))
    left = pd.DataFrame(map(_up_to_the_hour, distinct_lefts), columns=["day", "hour", "half"]).take(
        left_codes[codes]
    )
    right = pd.DataFrame(map(_from_the_minute, distinct_rights), columns=["seconds", "day", "half", "offset"])
    days_follow = right["day"].any()
    right = right.take(right_codes[codes])
    hour, half = (
        left["hour"].to_numpy(float),
        np.fmax(left["half"].to_numpy(float), right["half"].to_numpy(float)),
    )
    hour = np.where(np.isnan(half) | (hour > 12), hour, hour % 12 + half)
    day = left["day"].to_numpy(object)
    return pd.DataFrame(
        {
            "day": pd.Series(day + " " + right["day"].to_numpy(object) if days_follow else day, dtype=object),
            "seconds": hour * 3600 + right["seconds"].to_numpy(float),
            "offset": right["offset"].to_numpy(np.float32),
        }
    )


def _with_colons(stamp: str) -> str:
    """Respell times such as 20250314T235700, 14.03.2025 23.57.00, 14MAR2025:23:57:00 and 23h57m00s."""
    stamp = re.sub(r"(\d)[h时時시] ?(\d\d?)[m分분] ?(\d\d?)[s秒초]", r"\1:\2:\3", stamp)
    clock = r"(?:(?<=^\d{8})|(?<=\d\d)[T_ :-])(\d\d?)([.:-]?)(\d\d)\3(\d\d)(?=$|[.,Z+ -])"
    return re.sub(r"^(.{8,}?)" + clock, r"\1 \2:\4:\5", stamp.strip())


def _half_day(text: str) -> tuple[str, float]:
    mark = _HALF_DAY.search(text)
    return _HALF_DAY.sub("", text).strip(), np.nan if mark is None else 0 if mark[1] else 12


def _up_to_the_hour(text: str) -> tuple[str, float, float]:
    if not text.endswith(":"):  # spreadsheets leave midnight out
        return text, 0 if has_date(text) or text.strip().isdecimal() else np.nan, np.nan
    day = text[:-1].rstrip("0123456789")
    hour = text[len(day) : -1]
    day, half = _half_day(day)
    return day, float(hour or "nan"), half


def _from_the_minute(text: str) -> tuple[float, str, float, float]:
    if not (parts := _MINUTES.fullmatch(text)):
        return np.nan if text else 0, "", np.nan, np.nan
    minutes, seconds, mark, digits, rest = parts.groups("")
    fraction = int(digits[:9]) / (1000 if mark == ":" else 10 ** len(digits[:9])) if digits else 0
    time = int(minutes) * 60 + (int(seconds) + fraction if seconds else fraction * 60)
    return time, *_after_the_time(rest)


@lru_cache
def _after_the_time(text: str) -> tuple[str, float, float]:
    text, half = _half_day(text)
    if not (zone := _ZONE.match(text)):
        return text if re.search(r"\d", text) else "", half, np.nan
    offset = int(zone[2] or 0) * 3600 + int(zone[3] or 0) * 60
    year = "".join(re.findall(r" \d{4}$", text[zone.end() :]))
    return year, half, -offset if zone[1] == "-" else offset


def day_starts(days: "pd.Series[str]", order: str | None) -> Array:
    """The start of each day in seconds since 1970; NaN where there is no date."""
    codes, distinct = pd.factorize(days)
    texts = list(map(str, distinct.tolist()))
    readings = {
        o: np.array([_day_number(text, o) for text in texts]) for o in ([order] if order else _ORDERS)
    }

    def merit(order: str) -> tuple[int, bool]:
        known = np.unique(readings[order][np.isfinite(readings[order])])
        return int(np.isfinite(readings[order]).sum()), bool(
            2 * (np.diff(known) == 1).sum() >= len(known) > 1
        )

    best = max(map(merit, readings))
    first, *rivals = (order for order in readings if merit(order) == best)
    if first == "dmy" and "mdy" in rivals:
        differ = np.flatnonzero(np.abs(readings["dmy"] - readings["mdy"]) > 0)
        # Dates with points put the day first wherever they are used.
        if len(differ) and not re.search(r"\d\. ?\d+\.", texts[differ[0]]):
            problem = f"the date '{texts[differ[0]].strip()}' could have the day or the month first"
            raise Ambiguous(problem, "date_order", "dmy", "mdy")
    return np.append(readings[first] * DAY, np.nan)[codes]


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
    if len(fields) != 3:
        return np.nan
    date = dict(zip("ymd" if len(fields[0]) == 4 else order, map(int, fields), strict=True))
    try:
        year = date["y"] + (2000 if date["y"] < 100 else 0)
        return float(
            (pd.Timestamp(year, date["m"], date["d"]).toordinal() - 719163) if year < 2200 else "nan"
        )
    except (ValueError, OverflowError):
        return np.nan

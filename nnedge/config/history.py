"""The table [history]: what a file cannot say for itself."""

import io
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from nnedge.config.section import Number, Positive, Section
from nnedge.errors import nearest


class History(Section):
    encoding: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ",", "both"] | None = None
    time_column: str | None = None
    time_unit: Literal["ns", "us", "ms", "s", "min", "h", "d", "rows"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    timezone: str | None = None
    max_gap: Positive | None = None  # seconds of silence that values are held through
    good_quality: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None  # such as "192, 216"
    running: str | None = None  # a column that says when the plant ran
    running_above: Number = 0.0

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError(
                f'\'{name}\' is not an encoding; write one such as "utf-8" or "cp1252"'
            ) from None
        return name

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name not in (zones := available_timezones()):
            raise ValueError(f"'{name}' is not a time zone; did you mean '{nearest(name, zones)}'?")
        return name

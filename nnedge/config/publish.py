"""The table [publish]."""

import re
from math import ceil
from typing import Annotated

from pydantic import Field, field_validator

from nnedge.config.io import Endpoint
from nnedge.config.section import Number, Positive

NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")  # what both a topic and Home Assistant's ids can hold
LONGEST_INTERVAL = 3600  # seconds


class Publish(Endpoint):
    timeout: Positive = 5.0
    name: str | None = None  # of this loop, among all on the broker
    interval: Annotated[Number, Field(ge=0.25, le=LONGEST_INTERVAL)] = 5.0  # between uneventful statuses
    commands: Annotated[bool, Field(strict=True)] = False
    discovery: str = "homeassistant"  # Home Assistant's prefix, or "none"

    @property
    def keep_alive(self) -> int:
        return max(2, ceil(3 * self.interval))

    @field_validator("name")
    @classmethod
    def _name_suits_a_topic(cls, name: str | None) -> str | None:
        if name is not None and not NAME.fullmatch(name):
            raise ValueError('use up to 100 of A-Z, a-z, 0-9, "-" and "_", such as "line2-oven"')
        return name

"""The table [io]."""

from nnedge.config.section import Positive, Section


class Io(Section):
    url: str
    timeout: Positive = 1.0  # seconds that one request may take
    trigger: str | None = None
    heartbeat: str | None = None
    ack: str | None = None
    enable: str | None = None
    alive: str | None = None  # a counter that the PLC's program counts up
    result_part: str | None = None  # the trigger count of the part that the results belong to

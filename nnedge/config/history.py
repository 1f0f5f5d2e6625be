"""The table [history]."""

from nnedge.config.section import Section


class History(Section):
    encoding: str | None = None

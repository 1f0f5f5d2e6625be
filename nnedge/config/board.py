"""The table [board]."""

from nnedge.config.section import Section


class Board(Section):
    standalone: bool = False

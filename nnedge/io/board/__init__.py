"""board://, the firmware in firmware_bridge/. docs/formats.md gives its registers and its image."""

from nnedge.io.board.agreement import require_flashed
from nnedge.io.board.port import BoardPort

__all__ = ["BoardPort", "require_flashed"]

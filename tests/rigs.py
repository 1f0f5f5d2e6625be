"""System packages that some tests need."""

import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@cache
def _installed(rig):
    script = ROOT / "tools" / "install_rigs.sh"
    return subprocess.run([script, rig], capture_output=True, stdin=subprocess.DEVNULL).returncode == 0


def need(rig):
    """Install a rig of tools/install_rigs.sh, or skip the test with the command that enables it."""
    if not _installed(rig):
        pytest.skip(f"on Debian, enable with: sudo tools/install_rigs.sh {rig}")

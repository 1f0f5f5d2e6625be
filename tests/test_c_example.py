import subprocess

import pytest

from tests.rigs import ROOT
from tools.cross.build import Target
from tools.walk.manual import blocks


def test_the_manuals_c_program_learns_xor(tmp_path):
    (source := tmp_path / "xor.c").write_text(blocks(ROOT / "docs" / "kernel.md", "c")[0])
    command = Target("unoptimised", ["cc", "-O0"], []).build(tmp_path / "xor", source)
    printed = subprocess.check_output(command, text=True).split()
    assert list(map(float, printed)) == pytest.approx([0, 1, 1, 0], abs=0.01)

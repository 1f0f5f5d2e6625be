"""The short form of `python -m tools.fuzz.parsers`."""

import pytest

from tools.fuzz.parsers import TARGETS, accepted


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_input_is_understood_or_refused(target):
    assert 0 < accepted(target, 3000) < 3000

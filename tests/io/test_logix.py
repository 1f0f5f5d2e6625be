"""What is particular to Logix tags. test_contract.py has the rest."""

from contextlib import closing

import pytest

from nnedge.io.port import PortError
from tests.io.servers import logix


def test_a_bit_that_its_word_lacks_is_refused_by_name(tmp_path):
    with logix(tmp_path) as rig, closing(rig.port()) as port:
        port.open()
        port.write({"Words[0]": -2, "Words[1]": 16})
        assert port.read(["Words[0].0", "Words[0].15", "Words[1].4"]) == [0, 1, 1]
        for address in "Words[0].20", "Count.16", "Flow.3", "Run.0":
            for batch in [address], ["Flow", address]:
                port.open()
                with pytest.raises(PortError, match="has no bit"):
                    port.read(batch)

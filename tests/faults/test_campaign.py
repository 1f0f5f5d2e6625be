"""The short form of `python -m tools.faults`: one trial of each family."""

import struct
import sys

import pytest

from tools.faults.bench import Bench, Breach
from tools.faults.trials import run_trial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it preloads a library, as Linux does")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("campaign")


@pytest.mark.parametrize(
    "name",
    [
        "answers_late/rebar/tcp",
        "plc_restarts/rebar/tcp",
        "exception_code/rebar/tcp",
        "noise/rebar/rtu",
        "disk_full/rebar/tcp",
        "learner_raises/rebar/tcp",
        "learner_diverges/rebar/tcp",
        "process_stopped/rebar/tcp",
    ],
)
def test_the_promises_hold(name, scratch):
    run_trial(name, scratch)


def test_the_bench_catches_a_bad_move(scratch):
    with Bench("rebar", "tcp", scratch) as bench:
        bench.start()
        register = int(bench.plc.addresses["manipulated.Qy.address"].split(":")[1])
        bench.network.intercept(bytes(7) + struct.pack(">BHHBf", 16, register, 2, 4, 600))
        with pytest.raises(Breach, match=r"outside its range.*more than max_step"):
            bench.stop()

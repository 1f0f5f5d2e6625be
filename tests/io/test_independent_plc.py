"""`train` and `run` on a Modbus server that is not pymodbus, through a jump of 25 °C."""

import subprocess
import sys
import time
from contextlib import closing

import numpy as np

from nnedge.config import read_plant
from nnedge.io.layout import ports_of
from nnedge.sim.files import write_files
from nnedge.sim.lines import Rebar
from nnedge.sim.plc import Plc
from tests.io import servers

JUMP, PARTS = 60, 119


def test_it_holds_the_rebar_line_through_a_jump(tmp_path):
    line, port = Rebar(steps=3 * JUMP), servers.free_port()
    layout = Plc(line, port, period=0.01)  # never started: libmodbus serves its registers
    plant_file, history = write_files(layout, tmp_path)
    plant_file.write_text(plant_file.read_text().replace("float32", "float32:CDAB") + "timeout = 30.0\n")
    plant = read_plant(plant_file)
    io, result, flow = plant.io, plant.controlled["Ts"].address, plant.manipulated["Qy"]
    conditions = [tag.address for tag in plant.disturbances.values()]
    nnedge = sys.executable, "-m", "nnedge"
    subprocess.run([*nnedge, "train", plant_file, history], check=True, capture_output=True)

    def await_value(address, holds):
        while not holds(plc.read([address])[0]):
            assert run.poll() is None
            plc.write({io.alive: time.monotonic_ns() % 65521})
            time.sleep(0.002)

    with servers.libmodbus(tmp_path, "tcp", port), closing(ports_of(plant)["io"]) as plc:
        plc.open()
        plc.write({io.enable: 1, flow.readback: 220})
        with servers.running(
            *nnedge, "run", plant_file, "--mode=auto", "--port=0", stdout=subprocess.DEVNULL
        ) as run:
            await_value(io.heartbeat, bool)
            errors = []
            for part in range(1, PARTS + 1):
                plc.write(dict(zip(conditions, line.disturbances, strict=True)))
                plc.write({io.trigger: part})
                await_value(io.ack, lambda ack, part=part: ack == part)
                moves = plc.read([flow.address])
                line.advance(np.array(moves))
                plc.write({result: line.controlled[0], flow.readback: moves[0]})
                errors.append(abs(line.truth[0] - 620))
            run.terminate()
            assert run.wait() == 0
        assert plc.read([flow.address]) == [flow.safe]
    assert max(errors[:JUMP]) < 1
    assert errors[JUMP] > 24
    assert max(errors[JUMP + 5 :]) < 1

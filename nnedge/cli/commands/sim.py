import shlex
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from nnedge.errors import InputError

SCANS_PER_PART = 10


def command(
    plant: Annotated[str, typer.Argument(help="A simulated plant, such as rebar, exchanger or kiln.")],
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Where plant.toml and history.csv go.")
    ] = Path(),
    port: Annotated[int, typer.Option(min=0, max=65535, help="The Modbus TCP port, on 127.0.0.1.")] = 5020,
    period: Annotated[
        float | None, typer.Option(min=0.01, max=3600, help="Seconds per step. Default: real time.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Stop after this many steps.")] = None,
) -> None:
    """Serve a simulated plant as a PLC would, with a matching plant.toml and history."""
    from nnedge.config.file import parse_plant, read_plant
    from nnedge.sim.catalogue import find_process
    from nnedge.sim.files import write_files
    from nnedge.sim.plc import Plc

    process = find_process(plant)(steps)
    tags = process.plant
    pace = period or tags.process.period
    static = tags.process.kind == "static"
    scan = round(pace / SCANS_PER_PART, 9) if static else pace
    with Plc(process, port, scan, lockstep=False) as plc, suppress(KeyboardInterrupt):
        plant_file, history_file = write_files(plc, folder)
        kept, served = read_plant(plant_file), parse_plant(plc.plant_toml())
        assert served.io
        keeps_up = kept.process.period <= pace / 2 if static else kept.process.period == pace
        if not (keeps_up and kept.io and kept.io.url == served.io.url):
            raise InputError(
                f"{plant_file} was written for another --port or --period; "
                "give those again, or choose another folder with --dir"
            )
        config, history = shlex.quote(str(plant_file)), shlex.quote(str(history_file))
        print(f"{process.title}, on {served.io.url}. Ctrl-C stops it. In another terminal:\n")
        print(f"  nnedge train {config} {history}\n  nnedge run {config} --mode auto\n", flush=True)
        due = time.monotonic()
        for _ in range(steps) if steps else count():
            due = max(due + pace, time.monotonic() + pace / 2)
            step = plc.step(due - time.monotonic())
            values = zip([*tags.controlled, *tags.manipulated], [*step.truth, *step.moves], strict=True)
            shown = "  ".join(f"{name} {value:.5g}" for name, value in values)
            print(f"{step.number}  {shown}  by {'nnedge' if step.ours else 'the PLC'}", flush=True)
            if step.notice:
                print(f"Wear: {step.notice}", flush=True)
            time.sleep(max(due - time.monotonic(), 0))

import json
from dataclasses import asdict

from nnedge.cli.options import AsJson, PlantFile, blaming
from nnedge.errors import Failure


def command(plant_file: PlantFile, as_json: AsJson = False) -> None:
    """Read every tag and show it. Never writes."""
    from nnedge.cli.terminal import console, table
    from nnedge.config import read_plant
    from nnedge.io.probe import probe

    plant = read_plant(plant_file)
    with blaming(plant_file):
        findings, seconds = probe(plant)
    if as_json:
        print(json.dumps({"round_trip": seconds, "addresses": [asdict(found) for found in findings]}))
    else:
        rows = [
            (_name(found.key), found.address, _number(found.raw), _number(found.value), found.unit)
            for found in findings
            if not found.key.endswith(".url")
        ]
        if rows:
            console.print(table(("Tag", "Address", "Raw", "Value", "Unit"), rows))
        if seconds is not None:
            slow = ", which is more than half of process.period" * (seconds > plant.process.period / 2)
            console.print(f"\nRound trip to read them all: {1000 * seconds:.3g} ms{slow}")
        for found in findings:
            if remarks := "; ".join(filter(None, [found.error, found.note])):
                console.print(f"{_name(found.key)}: {remarks}")
    if devices := [found.key for found in findings if found.error and found.key.endswith(".url")]:
        raise Failure(f"{', '.join(devices)} cannot be used as written")
    if failed := sum(found.error is not None for found in findings):
        raise Failure(f"{failed} of {len(findings)} addresses could not be read")


def _name(key: str) -> str:
    if key.endswith(".url"):
        return key
    name, _, field = key.partition(".")[2].rpartition(".")
    return name if field == "address" else f"{name} {field.removesuffix('_address')}".strip()


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.10g}" if value.is_integer() else f"{value:.6g}"  # a counter is shown whole

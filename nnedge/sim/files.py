"""The plant.toml and history that match a simulated PLC."""

from pathlib import Path
from tempfile import TemporaryDirectory

from nnedge.config import parse_plant
from nnedge.errors import InputError
from nnedge.history.write import write_recording
from nnedge.sim.plc import Plc


def write_files(plc: Plc, folder: Path, law: str | None = None) -> tuple[Path, Path]:
    """Write plant.toml and history.csv where they are missing. A file that is there is never touched."""
    text = plc.plant_toml(law)
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, "history.csv")
        write_recording(parse_plant(text), plc.process.history(), draft)
        history = draft.read_bytes()
    plant_file, history_file = folder / "plant.toml", folder / "history.csv"
    if plant_file.exists() and plant_file.read_bytes().splitlines()[:1] != text.encode().splitlines()[:1]:
        raise InputError(f"{plant_file} describes another plant; choose another folder with --dir")
    if history_file.exists() and not plant_file.exists() and history_file.read_bytes() != history:
        raise InputError(f"{history_file} is another recording; choose another folder with --dir")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in ((plant_file, text.encode()), (history_file, history)):
        if not path.exists():
            with path.open("xb") as file:
                file.write(content)
    return plant_file, history_file

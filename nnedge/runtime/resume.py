"""Going on from where the last run stopped."""

from contextlib import suppress

from nnedge.control.supervisor import Supervisor
from nnedge.errors import InputError
from nnedge.store import Journal, Loaded, Store
from nnedge.store.journal import sample_of

GAP = 1000  # rows, so that no engine takes the next sample for the neighbour of the last
MAX_REPLAYED = 600
RESET_WHILE_STOPPED = ""  # in place of the trip's reason


def resume(store: Store, supervisor: Supervisor, loaded: Loaded) -> bool:
    """Restore the trip and the operator's settings, and learn again what no checkpoint holds.

    Returns whether learning is on. A setting lasts until plant.toml's own value is edited.
    """
    plant, journal = supervisor.plant, Journal(store, supervisor.plant)
    supervisor.trip = store.setting("trip")
    if supervisor.trip == RESET_WHILE_STOPPED:
        supervisor.reset()
        store.set("trip", None)
    supervisor.number = max(journal.last_number(), loaded.number or 0) + GAP
    for name, tag in plant.controlled.items():
        with suppress(InputError):  # its limits have been narrowed since
            setpoint = _overridden(store, f"setpoint {name}", tag.setpoint)
            supervisor.setpoints = plant.with_setpoints(supervisor.setpoints, {name: setpoint})
    learning = bool(_overridden(store, "learning", plant.control.learning))
    if learning and loaded.number is not None:
        for row in journal.samples(loaded.number, MAX_REPLAYED):
            loaded.engine.observe(sample_of(row))
            loaded.engine.learn()
    return learning


def _overridden(store: Store, name: str, configured: float) -> float:
    saved = store.setting(name)
    return float(saved["value"] if saved and saved["configured"] == configured else configured)

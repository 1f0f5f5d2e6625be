"""Why a dynamic history, or one MV in it, cannot be used. Each reason says what to record."""

from collections.abc import Sequence

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError, nearest
from nnedge.kernel import lib
from nnedge.models import checks
from nnedge.models.dynamic import prepare
from nnedge.models.dynamic.causality import Feedback
from nnedge.models.dynamic.data import Indices, Mask
from nnedge.models.dynamic.outcome import Outcome
from nnedge.records import Array, Recording

LEAST_READINGS = 20  # of each CV
PER_INPUT = 5  # readings. A path has four weights, and a fit with too few readings passes through them all


def check_settings(plant: Plant) -> None:
    settings = plant.model
    for role, tags, most in (
        ("controlled", plant.controlled, lib.NN_MAX_OUTPUTS),
        ("manipulated", plant.manipulated, lib.NN_MAX_PATHS),
    ):
        if len(tags) > most:
            raise InputError(
                f"{role}: a dynamic process may have {most} such tags; split it into several loops"
            )
    if sum(settings.hidden or ()) > lib.NN_MAX_UNITS:
        raise InputError(f"model.hidden: a dynamic model has at most {lib.NN_MAX_UNITS} units in all")
    targets = [name for times in settings.dead_time.values() if isinstance(times, dict) for name in times]
    for key, names, known in (
        ("dead_time", settings.dead_time, [*plant.manipulated, *plant.disturbances]),
        ("dead_time", targets, list(plant.controlled)),
        ("integrating", settings.integrating, list(plant.controlled)),
    ):
        for name in names:
            if name not in known:
                raise InputError(
                    f"model.{key}: '{name}' does not belong here; did you mean '{nearest(name, known)}'?"
                )


def require_shown(dead_times: Array, longest: float) -> None:
    if np.any(dead_times > longest):
        raise InputError(f"model.dead_time: this history can show {longest:g} s at most")


def usable_stretches(plant: Plant, recording: Recording) -> list[Indices]:
    needed = max(30 + 10 * len(plant.manipulated) + 5 * len(plant.disturbances), 60)
    checks.require_rows(len(recording), needed)
    stretches = prepare.liveliest(recording)
    what = f"rows in unbroken stretches of {prepare.SHORTEST_STRETCH} or more"
    checks.require_rows(sum(map(len, stretches)), needed, what)
    counts = np.sum(~np.isnan(recording.controlled[np.concatenate(stretches)]), axis=0)
    least = max(LEAST_READINGS, 10 + PER_INPUT * (len(plant.manipulated) + len(plant.disturbances)))
    for name, count in zip(plant.controlled, counts.tolist(), strict=True):
        checks.require_rows(count, least, f"readings of {name}")
    return stretches


def require_changes(plant: Plant, recording: Recording) -> None:
    if not np.ptp(recording.manipulated, axis=0).any():
        raise InputError(_still(next(iter(plant.manipulated)), recording.manipulated[0, 0]))
    for name, readings in zip(plant.controlled, recording.controlled.T, strict=True):
        if (value := np.nanmin(readings)) == np.nanmax(readings):
            raise InputError(
                f"{name} never changes in the history (it stays at {value:g}): check its sensor and "
                "its column, or record larger moves"
            )


def unusable_moves(plant: Plant, moves: Array, loads: Array, feedback_alone: Mask) -> dict[str, str]:
    """The MVs whose effect no fit could tell, each with the reason. Raises InputError if that is all."""
    reasons = {}
    for index, (name, tag) in enumerate(plant.manipulated.items()):
        move, others = moves[:, index], np.delete(moves, index, axis=1)
        causes = {"the disturbances": loads, "the other actuators": np.hstack([loads, others])}
        left = {words: checks.unexplained(move, columns).std() for words, columns in causes.items()}
        if np.ptp(move) <= checks.LEAST_TRAVEL * tag.span:
            reasons[name] = _still(name, move[0])
        elif followed := [words for words in causes if left[words] < checks.LEAST_OWN_SHARE * move.std()]:
            reasons[name] = (
                f"in the history {name} only follows {followed[0]}, so its own effect cannot be told apart: "
                f"record while {name} alone is moved by hand, or run `nnedge steptest`"
            )
        elif feedback_alone[index]:
            reasons[name] = (
                f"in the history {name} only answers {' and '.join(plant.controlled)}, as under feedback at "
                "one setpoint, so it shows the controller and not the process: record setpoint steps or "
                "manual moves, or run `nnedge steptest`. If the setpoint did change, name its setpoint_column"
            )
    if len(reasons) == len(plant.manipulated):
        raise InputError(next(iter(reasons.values())))
    return reasons


def sure_signs(plant: Plant, fits: Sequence[Outcome], unusable: dict[str, str], feedback: Feedback) -> Array:
    """(CVs, MVs): of the signs that the fits are sure of, those that the history can vouch for.

    Raises InputError if none is left, or if one contradicts plant.toml.
    """
    signs = np.array([[fit.rises[move].sign for move in range(len(plant.manipulated))] for fit in fits])
    # In a split range the two work against each other. One batch may use the cooling too little to prove it.
    for one, other in (way for pair in plant.opposed for way in (pair, pair[::-1])):
        for row, fit in zip(signs, fits, strict=True):
            if not row[other] and fit.rises[other].likely_sign == -row[one]:
                row[other] = -row[one]
    signs *= [name not in unusable for name in plant.manipulated]
    signs *= [[fit.predicts or fit.rises[move].is_plain for move in range(signs.shape[1])] for fit in fits]
    if feedback.answers.any():
        # The fit must show the process, and not the loads or the controller's inverse. A working
        # controller opposes its process, so a gain that it would reinforce has the wrong sign.
        signs *= np.array([[fit.explains] for fit in fits]) | ~feedback.answers
        gains = np.array([fit.gains[: len(plant.manipulated)] for fit in fits])
        signs *= np.sum(feedback.action * gains, axis=0) <= 0
    checks.require_stated_signs(plant, signs)
    if signs.any():
        return np.asarray(signs + 0.0)
    moves, targets = (
        " or ".join(name for name in plant.manipulated if name not in unusable),
        " or ".join(plant.controlled),
    )
    if feedback.answers.any():
        raise InputError(
            f"the history was made under feedback, and loads hide the gain of {moves} on {targets}: "
            "record larger setpoint steps or more of them, or run `nnedge steptest`"
        )
    if stated := [key for key in ("dead_time", "integrating") if getattr(plant.model, key)]:
        raise InputError(
            f"with model.{' and model.'.join(stated)} as stated, no fit shows whether more {moves} raises or "
            f"lowers {targets}: leave that out, or record larger moves"
        )
    raise InputError(
        f"the history does not show whether more {moves} raises or lowers {targets}: "
        f"record larger moves of {moves}, or more of them, or run `nnedge steptest`"
    )


def _still(name: str, value: float) -> str:
    return (
        f"{name} never moves in the history (it stays at {value:g}), so its effect cannot be "
        f"learnt: record while {name} is moved up and down, or run `nnedge steptest`"
    )

"""Refusals of a history that cannot support control. Each says what to record instead."""

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.records import Array

LEAST_TRAVEL = 1e-4  # of an actuator's range; less is the noise of its readback
LEAST_OWN_SHARE = 0.01  # of an actuator's standard deviation; less is the rounding of a recipe
SURE = 3.0  # standard errors between a gain and zero


def require_rows(rows: int, needed: int, what: str = "rows") -> None:
    if rows < needed:
        raise InputError(
            f"the history has {rows} usable {what}, and these tags need at least {needed}: "
            "record more, or run `nnedge steptest`"
        )


def require_movement(plant: Plant, moves: Array) -> None:
    for (name, tag), column in zip(plant.manipulated.items(), moves.T, strict=True):
        if np.ptp(column) <= LEAST_TRAVEL * tag.span:
            raise InputError(
                f"{name} never moves in the history (it stays at {column[0]:g}), so its effect cannot be "
                f"learnt: record while {name} is moved up and down, or run `nnedge steptest`"
            )


def unexplained(values: Array, causes: Array) -> Array:
    """What is left of `values` after the best linear fit on the columns of `causes`."""
    causes = causes - causes.mean(axis=0)
    causes /= np.maximum(np.linalg.norm(causes, axis=0), np.finfo(float).tiny)
    values = values - values.mean(axis=0)
    left: Array = values - causes @ np.linalg.lstsq(causes, values, rcond=1e-9)[0]
    return left


def require_own_moves(plant: Plant, moves: Array, causes: Array, named: str) -> None:
    """Each actuator must vary apart from `causes`, which `named` describes, and from the other actuators."""
    for index, name in enumerate(plant.manipulated):
        move, others = moves[:, index], np.delete(moves, index, axis=1)
        for columns, words in ((causes, named), (np.hstack([causes, others]), "the other actuators")):
            if unexplained(move, columns).std() < LEAST_OWN_SHARE * move.std():
                raise InputError(
                    f"in the history {name} only follows {words}, so its own effect cannot be told apart: "
                    f"record while {name} alone is moved by hand, or run `nnedge steptest`"
                )


def require_signs(plant: Plant, gains: Array, errors: Array) -> Array:
    """The signs of the gains, and 0 where unsure. All three are (controlled, manipulated).

    `errors` are standard errors. An actuator need not act on every result, but each needs a sure partner.
    """
    signs: Array = np.sign(gains) * (np.abs(gains) > SURE * errors)
    results = list(plant.controlled)
    for column, (name, tag) in enumerate(plant.manipulated.items()):
        for target, stated in tag.gain_sign.items():
            if signs[results.index(target), column] == -stated:
                raise InputError(
                    f"in the history more {name} {'lowers' if stated > 0 else 'raises'} {target}, but "
                    f"manipulated.{name}.gain_sign says the opposite: correct it, or, if a controller made "
                    f"these moves, record while {name} is moved by hand"
                )
        if not signs[:, column].any():
            raise _unsure(name, " or ".join(results))
    for name, row in zip(results, signs, strict=True):
        if not row.any():
            raise _unsure(" or ".join(plant.manipulated), name)
    return signs


def _unsure(moves: str, results: str) -> InputError:
    return InputError(
        f"the history does not show whether more {moves} raises or lowers {results}: "
        f"record larger moves of {moves}, or more of them, or run `nnedge steptest`"
    )

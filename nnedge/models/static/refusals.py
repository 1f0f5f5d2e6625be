"""Refusals that only a static history needs. Those for any history are in `models/checks.py`."""

from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.models import checks
from nnedge.models.static.bayesian import Examples
from nnedge.models.static.model import inputs_of
from nnedge.records import Array, Recording

MAX_TERMS = 300  # of the polynomial that stands for a recipe


def require_excitation(plant: Plant, examples: Examples) -> None:
    """Each result must vary, and each actuator must vary of its own accord."""
    conditions, moves = np.hsplit(examples.inputs, [len(plant.disturbances)])
    checks.require_movement(plant, moves)
    for name, column in zip(plant.controlled, examples.results.T, strict=True):
        if not np.ptp(column):
            raise InputError(
                f"{name} stays at {column[0]:g} through the history, so nothing shows what acts on it: "
                "check its sensor and its column, and record while the actuators are moved by hand"
            )
    # A recipe may be a curve or a table, so it gets as many terms as the rows can bear.
    causes = centred = conditions - conditions.mean(axis=0)
    for degree in (2, 3, 4):
        count = comb(conditions.shape[1] + degree, degree) + moves.shape[1]
        if conditions.size and count < min(len(moves) / 2, MAX_TERMS):
            terms = combinations_with_replacement(centred.T, degree)
            causes = np.column_stack([causes, *(np.prod(term, axis=0) for term in terms)])
    checks.require_own_moves(plant, moves, causes, "the conditions")


def require_open_loop(plant: Plant, recording: Recording, rows: NDArray[np.intp], gains: Array) -> None:
    """Moves that answer the last result mirror an unmeasured load, and so hide their own effect.

    Then the gain must agree with the one shown by what is new in each move, given all of the part before.
    """
    rows, conditions = rows[rows > 0], len(plant.disturbances)
    inputs, inputs_before = inputs_of(recording)[[rows, rows - 1]]
    results, results_before = recording.controlled[[rows, rows - 1]]
    freedom = len(rows) - 2 * inputs.shape[1] - results.shape[1] - 1
    for index, name in enumerate(plant.manipulated):
        move = inputs[:, conditions + index]
        known = np.hstack([np.delete(inputs, conditions + index, axis=1), inputs_before])
        all_known = np.hstack([known, results_before])
        new = checks.unexplained(move, all_known)
        # The variance of the move that the last result explains, beside that which nothing explains.
        feedback = checks.unexplained(move, known).var() / max(new.var(), 1e-12 * move.var()) - 1
        if feedback < max(0.25, 12 * results.shape[1] / freedom):
            continue
        left = checks.unexplained(results, all_known)
        size = max(float(new @ new), 1e-300)
        shown = new @ left / size
        error = np.linalg.norm(left - np.outer(new, shown), axis=0) / np.sqrt(freedom * size)
        if not (np.abs(gains[:, index] - shown) + 2 * error < np.abs(shown) / 2).any():
            raise InputError(
                f"in the history {name} mostly answers the last part's result, which shows the controller "
                f"and not the process: record while {name} is moved by hand, or run `nnedge steptest`"
            )

"""Whether a controller made the moves, and whether they still had a cause of their own.

Under feedback alone a recording shows the controller, not the process: the best fit has the wrong sign.
"""

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.models.checks import unexplained
from nnedge.models.dynamic.data import running_means
from nnedge.records import Array, Recording

SETTLE = 4  # rows at the head of a stretch that have no past
SUDDEN = 12  # how many times the usual surprise in a move shows that someone stepped in


def under_feedback(plant: Plant, recording: Recording) -> bool:
    """Raises InputError if feedback is all that moved an actuator."""
    moves = recording.manipulated
    readings = _past(recording.controlled, recording, present=True)
    conditions = _past(recording.disturbances, recording, present=True, brief=True)
    rows = np.ones(len(recording), bool)
    for stretch in recording.stretches:
        rows[stretch.start : stretch.start + SETTLE] = False
    past = [_past(tags, recording, present=False) for tags in (recording.controlled, moves)]
    news = np.zeros(recording.controlled.shape)
    news[rows] = unexplained(recording.controlled[rows], np.hstack([*past, conditions])[rows])
    news = np.hstack([np.roll(news, late, axis=0) for late in range(3)])
    closed = False
    for index, name in enumerate(plant.manipulated):
        move = moves[:, index]
        others = _past(np.delete(moves, index, axis=1), recording, present=False, brief=True)
        known = np.hstack([_past(move[:, None], recording, present=False), others, conditions])
        if not _answers(move[rows], known[rows], news[rows]):
            continue
        closed = True
        # At the end of its travel an actuator stops obeying the controller's formula.
        limited = np.convolve((move == move.min()) | (move == move.max()), np.ones(SETTLE))[: len(move)] > 0
        usable = rows & ~limited
        if not (
            setpoints_change(recording) or _stepped_in(move[usable], np.hstack([known, readings])[usable])
        ):
            raise InputError(
                f"in the history {name} only answers {' and '.join(plant.controlled)}, as under a controller "
                "at one setpoint, so the history shows that controller and not the process: record some "
                "setpoint steps or manual moves, name the setpoint's column in setpoint_column if it did "
                "change, or run `nnedge steptest`"
            )
    return closed


def setpoints_change(recording: Recording) -> bool:
    """Whether a setpoint moves by more than its reading wanders around it."""
    if recording.setpoints is None:
        return False
    misses = np.median(np.abs(recording.controlled - recording.setpoints), axis=0)
    return bool(np.any(np.ptp(recording.setpoints, axis=0) > 2 * misses))


def _past(columns: Array, recording: Recording, present: bool, brief: bool = False) -> Array:
    """What a linear controller could know of these signals."""
    known = [columns] if present else [columns[:, :0]]
    for column in columns.T:
        start = np.concatenate(
            [np.full(rows.stop - rows.start, column[rows.start]) for rows in recording.stretches]
        )
        means = running_means(column - start, recording.stretches) + start[:, None]
        known += (
            [means[:, :3:2]] if brief else [means, np.roll(column, 2)[:, None], np.roll(column, 3)[:, None]]
        )
    return np.hstack(known)


def _without_jumps(move: Array, causes: Array) -> Array:
    """The rows of a fit that leaves out the few that it explains worst."""
    kept = np.arange(len(move))
    for _ in range(4):
        left = np.abs(unexplained(move[kept], causes[kept]))
        kept = kept[left <= np.quantile(left, 0.98)]
    return kept


def _answers(move: Array, known: Array, news: Array) -> bool:
    """An F-test: does the move follow what was new in the readings? Only a controller could see that."""
    both, trials = np.hstack([known, news]), [np.arange(len(move))]
    if np.mean(np.diff(move) != 0) > 0.2:  # jumps at setpoint steps can drown the rest
        trials.append(_without_jumps(move, both))
    for kept in trials:
        before, after = (unexplained(move[kept], x[kept]).var() + 1e-12 * move.var() for x in (known, both))
        if before / after - 1 > max(
            0.01, 30 / max(len(kept) - both.shape[1], 1) * (news.shape[1] / 3) ** 0.5
        ):
            return True
    return False


def _stepped_in(move: Array, causes: Array) -> bool:
    """Whether some moves are far from the formula that explains the rest."""
    if len(move) < 2 * causes.shape[1]:
        return False
    kept = _without_jumps(move, causes)
    causes = np.column_stack([causes - causes.mean(axis=0), np.ones(len(move))])
    left = np.abs(move - causes @ np.linalg.lstsq(causes[kept], move[kept], rcond=1e-10)[0])
    return bool(left.max() > max(SUDDEN * left[kept].std(), 0.002 * move.std()))

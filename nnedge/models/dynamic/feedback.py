"""Whether a controller made the moves, and whether they still had a cause of their own.

Under feedback alone a recording shows the controller, not the process: the best fit has the wrong sign.
"""

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.models.checks import SURE, unexplained
from nnedge.models.dynamic.data import FLOOR, Mask, running_means
from nnedge.records import Array, Recording

RECENT = 3  # rows within which a controller answers a reading
SETTLE = 10  # rows at the head of a stretch whose past is unknown
SUDDEN = 12  # how many times its usual innovation a move must jump, to show that someone stepped in


def controller_action(plant: Plant, recording: Recording) -> Array | None:
    """(readings, moves): how far each move follows a chance rise of each reading. None in open loop.

    Raises InputError if feedback is all that moved an actuator.
    """
    readings, moves, loads = recording.controlled, recording.manipulated, recording.disturbances
    rows = np.ones(len(recording), bool)
    for start in recording.starts:
        rows[start : start + SETTLE] = False
    past_readings, past_moves = _past(readings, recording), _past(moves, recording)
    conditions = np.hstack([loads, np.roll(loads, 1, axis=0)])
    news = np.zeros(readings.shape)
    news[rows] = unexplained(readings[rows], np.hstack([past_readings, past_moves, conditions])[rows])
    news = np.hstack([np.roll(news, late, axis=0) for late in range(RECENT)])
    known = np.hstack([past_moves, conditions])
    everything = np.hstack([known, readings, past_readings])

    closed = False
    for name, move in zip(plant.manipulated, moves.T, strict=True):
        if not _answers(move[rows], known[rows], news[rows]):
            continue
        closed = True
        # Neither the end of an actuator's travel nor the answer to a sudden load is a person's doing.
        limited = np.convolve((move == move.min()) | (move == move.max()), np.ones(RECENT + 1))[: len(move)]
        usable = rows & (limited == 0)
        calm = np.all(np.abs(news) <= 4 * news.std(axis=0), axis=1)[usable]
        if not (setpoints_change(recording) or _stepped_in(move[usable], everything[usable], calm)):
            raise InputError(
                f"in the history {name} only answers {' and '.join(plant.controlled)}, as under feedback at "
                "one setpoint, so it shows the controller and not the process: record setpoint steps or "
                "manual moves, or run `nnedge steptest`. If the setpoint did change, name its setpoint_column"
            )
    changes = unexplained(moves[rows], known[rows])
    return _action(changes, news[rows, : readings.shape[1]]) if closed else None


def setpoints_change(recording: Recording) -> bool:
    """Whether a setpoint moves by more than its reading wanders around it."""
    if recording.setpoints is None:
        return False
    misses = np.median(np.abs(recording.controlled - recording.setpoints), axis=0)
    return bool(np.any(np.ptp(recording.setpoints, axis=0) > 2 * misses))


def _past(signals: Array, recording: Recording) -> Array:
    """What a linear controller could remember of these signals."""
    lengths = np.diff([*recording.starts, len(recording)])
    firsts = np.repeat(signals[list(recording.starts)], lengths, axis=0)
    means = [
        running_means(signal - first, recording.stretches) + first[:, None]
        for signal, first in zip(signals.T, firsts.T, strict=True)
    ]
    return np.hstack([*means, *(np.roll(signals, late, axis=0) for late in range(2, RECENT + 1))])


def _ordinary(move: Array, causes: Array) -> Mask:
    """All but the few rows that `causes` explain worst."""
    kept = np.ones(len(move), bool)
    for _ in range(4):
        left = np.abs(unexplained(move[kept], causes[kept]))
        kept[kept] = left <= np.quantile(left, 0.98)
    return kept


def _answers(move: Array, known: Array, news: Array) -> bool:
    """An F-test: does the move follow what was new in the readings? Only a controller could know that."""
    both, trials = np.hstack([known, news]), [np.ones(len(move), bool)]
    if np.mean(np.diff(move) != 0) > 0.2:  # its jumps at setpoint steps can drown the rest
        trials.append(_ordinary(move, known))
    for kept in trials:
        before, after = (unexplained(move[kept], x[kept]).var() + 1e-12 * move.var() for x in (known, both))
        chance = 17 * np.sqrt(news.shape[1]) / max(kept.sum() - both.shape[1], 1)
        if before / after - 1 > max(chance, 0.01):
            return True
    return False


def _action(changes: Array, news: Array) -> Array:
    """The regression of the moves' changes on the readings' news, and zero where chance could explain it."""
    products = news[:, :, None] * changes[:, None]
    sure = np.abs(products.sum(axis=0)) > SURE * np.linalg.norm(products, axis=0)
    action: Array = sure * products.mean(axis=0) / (news.var(axis=0)[:, None] + FLOOR**2)
    return action


def _stepped_in(move: Array, causes: Array, calm: Mask) -> bool:
    """Whether a move in a calm row is far from the formula that explains the ordinary ones."""
    if len(move) < 2 * causes.shape[1]:
        return False
    kept = _ordinary(move, causes)
    causes = np.column_stack([causes - causes.mean(axis=0), np.ones(len(move))])
    left = np.abs(move - causes @ np.linalg.lstsq(causes[kept], move[kept], rcond=1e-10)[0])
    bar = max(SUDDEN * left[kept].std(), 0.002 * move.std())
    # A row that is merely unlike the ordinary ones is explained once it joins the fit.
    return bool(np.any(calm & (left > bar) & (np.abs(unexplained(move, causes)) > bar)))

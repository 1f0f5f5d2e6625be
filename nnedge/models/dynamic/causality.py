"""What caused what in a recording: who made the moves, when the rows were logged, and which DVs are effects.

Each test asks whether something new in one signal predicts another beyond that one's own past.
"""

from dataclasses import dataclass

import numpy as np

from nnedge.kernel import lib, pointer
from nnedge.models.checks import SURE, unexplained
from nnedge.models.dynamic.data import FLOOR, Mask
from nnedge.records import Array, Recording

RECENT = 3  # rows within which a controller answers a reading
SETTLE = 10  # rows at the head of a stretch whose past is unknown
MEMORIES = np.array([1, 2, 4, 10, 25, 70, 200.0])  # of the running means that stand for a long past, in rows
CHANCE = 6  # standard deviations of a test's statistic
SUDDEN = 12  # how many times its usual innovation a move must jump, to show that someone stepped in
MOSTLY = 0.5  # of what is new in a move: if the readings explain more, a controller made it
DRIVEN = 0.03  # of what is new in a DV: if earlier moves explain more, it is their effect
FORETOLD = 0.7  # the same, held out. A move that only repeats the DV can take out half of its noise
FOLDS = 4


@dataclass(frozen=True)
class Feedback:
    """Per MV, but for `action`."""

    answers: Mask  # it follows the readings to some degree, so loads reach it
    alone: Mask  # it does nothing else, so the history shows the controller and not the process
    action: Array  # (CVs, MVs): how far each MV that a controller made follows a chance rise of each reading


class Past:
    """A recording's signals, and what a linear system could remember of each."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self.rows = recording, np.ones(len(recording), bool)
        for start in recording.starts:
            self.rows[start : start + SETTLE] = False
        self.readings = np.transpose([_held(column) for column in recording.controlled.T])
        self.moves, self.loads = recording.manipulated, recording.disturbances
        self.of_readings, self.of_moves = self.of(self.readings), self.of(self.moves)
        self.conditions = np.hstack([self.loads, _earlier(self.loads, 1)])

    def of(self, signals: Array) -> Array:
        means = np.empty((signals.shape[1], len(signals), len(MEMORIES)))
        for table, signal in zip(means, signals.T, strict=True):
            for rows in self._recording.stretches:
                changes = signal[rows] - signal[rows.start]
                lib.nn_running_means(
                    pointer(changes), len(changes), pointer(1 / MEMORIES), len(MEMORIES), pointer(table[rows])
                )
                table[rows] += signal[rows.start]
        return np.hstack([*means, *(_earlier(signals, late) for late in range(2, RECENT + 1))])


def logged_after_acting(past: Past) -> bool:
    """Whether each row's readings already show the effect of that row's moves.

    Feedback links a row's moves and readings too. But an effect lasts, whereas read backwards a controller
    fades, by its integral action, or is undone, by the process that it opposes.
    """
    order, moves, readings = SETTLE // 2, past.moves, past.readings
    moving = np.mean(np.diff(moves, axis=0) != 0, axis=0) > MOSTLY
    if any(unexplained(move, readings).std() < 0.02 * move.std() for move in moves.T[moving]):
        return False  # a proportional controller, which leaves no other trace
    lagged = [_earlier(moves, late) for late in range(order + 1)]
    lagged += [_earlier(readings, late) for late in range(1, order + 1)]
    causes = np.hstack([*lagged, past.conditions])[past.rows]
    causes, effects = causes - causes.mean(axis=0), (readings - readings[past.rows].mean(axis=0))[past.rows]
    sizes = np.linalg.norm(causes, axis=0) + FLOOR
    inverse = np.linalg.pinv(causes.T @ causes / np.outer(sizes, sizes), 1e-12, True) / np.outer(sizes, sizes)
    weights, count = inverse @ (causes.T @ effects), moves.shape[1]
    at_once, in_all = (
        weights[:count],
        weights[: count * (order + 1)].reshape(order + 1, count, -1).sum(axis=0),
    )
    own = weights[count * (order + 1) :][: order * effects.shape[1]].reshape(order, effects.shape[1], -1)
    leak = np.maximum(1 - own.sum(axis=0).diagonal(), 0)
    errors = np.sqrt(np.outer(inverse.diagonal()[:count], (effects - causes @ weights).var(axis=0))) + FLOOR
    evidence = np.abs(at_once) / errors
    lasts = np.sign(at_once) * in_all > np.abs(at_once) * np.maximum(leak / 2, 0.1) * moving[:, None]
    return bool(np.sum(np.where(lasts, 1, -1) * evidence * (evidence > 2 * SURE)) > 0)


def driven_disturbances(past: Past) -> Mask:
    """Per DV, whether it follows moves that neither it nor the readings had called for."""
    driven = np.zeros(past.loads.shape[1], bool)
    for index, load in enumerate(past.loads.T):
        if np.ptp(load):
            known = np.hstack([past.of(load[:, None]), past.of_readings])[past.rows]
            signals = load[past.rows], known, past.of_moves[past.rows]
            driven[index] = _explained(*signals) > DRIVEN or _foretold(*signals) > FORETOLD
    return driven


def feedback(past: Past, setpoints_changed: bool) -> Feedback:
    rows, news = past.rows, np.zeros(past.readings.shape)
    known = np.hstack([past.of_moves, past.conditions])
    news[rows] = unexplained(past.readings[rows], np.hstack([known, past.of_readings])[rows])
    recent = np.hstack([_earlier(news, late) for late in range(RECENT)])
    everything = np.hstack([known, past.readings, past.of_readings])
    calm = np.all(np.abs(recent) <= 4 * recent.std(axis=0), axis=1)
    shares = np.array([_answered(move[rows], known[rows], recent[rows]) for move in past.moves.T])
    alone = (shares > MOSTLY) & (not setpoints_changed)
    for index in np.flatnonzero(alone):
        # Neither the end of an actuator's travel nor the answer to a sudden load is a person's doing.
        move = past.moves[:, index]
        limited = np.convolve((move == move.min()) | (move == move.max()), np.ones(RECENT + 1))[: len(move)]
        usable = rows & (limited == 0)
        alone[index] = not _stepped_in(move[usable], everything[usable], calm[usable])
    action = _action(unexplained(past.moves[rows], known[rows]), news[rows])
    return Feedback(shares > 0.01, alone, action * (shares > MOSTLY))


def setpoints_change(recording: Recording) -> bool:
    """Whether a setpoint moves by more than its reading wanders around it."""
    if recording.setpoints is None:
        return False
    aimed = ~np.isnan(recording.setpoints).all(axis=0)  # a tag may have only limits
    setpoints = recording.setpoints[:, aimed]
    misses = np.nanmedian(np.abs(recording.controlled[:, aimed] - setpoints), axis=0)
    return bool(np.any(np.ptp(setpoints, axis=0) > 2 * misses))


def _earlier(signals: Array, rows: int) -> Array:
    return np.roll(signals, rows, axis=0)


def _held(readings: Array) -> Array:
    """A missing reading is the last one, as a controller would have seen it."""
    present = np.flatnonzero(~np.isnan(readings))
    latest = np.searchsorted(present, np.arange(len(readings)), "right") - 1
    return np.asarray(readings[present[latest.clip(0)]])


def _explained(signal: Array, known: Array, more: Array) -> float:
    """The share that `more` explains of what `known` leaves, or 0 if chance could.

    The score test is White's, since a few steps that happen to coincide would fool an F-test.
    """
    left, more = np.hsplit(unexplained(np.column_stack([signal, more]), known), [1])
    share = 1 - unexplained(left, more).var() / (left.var() + 1e-12 * signal.var() + FLOOR**2)
    products, count = left * more, more.shape[1]
    score = np.sum(products @ np.linalg.lstsq(products, np.ones(len(left)), rcond=1e-9)[0])
    exact = left.var() < 1e-12 * signal.var()
    return float(share) if score > count + CHANCE * np.sqrt(2 * count) and not exact else 0.0


def _foretold(signal: Array, known: Array, more: Array) -> float:
    """The same share in rows that the fit has not seen, and apart from the signal's own jumps.

    A plant test has too few steps for White's test, and the jumps would drown their effect.
    """
    kept = _ordinary(signal, np.hstack([known, more]))
    left, more = np.hsplit(unexplained(np.column_stack([signal, more])[kept], known[kept]), [1])
    missed = 0.0
    for block in np.array_split(np.arange(len(left)), FOLDS):
        weights = np.linalg.lstsq(np.delete(more, block, axis=0), np.delete(left, block), rcond=1e-9)[0]
        missed += np.sum((left[block, 0] - more[block] @ weights) ** 2)
    least = len(left) * (1e-12 * signal.var() + FLOOR**2)  # what rounding leaves of an exact signal
    return float(1 - (missed + least) / (np.sum(left**2) + least))


def _answered(move: Array, known: Array, news: Array) -> float:
    """How far the move follows what was new in the readings. Only a controller could know that."""
    share = _explained(move, known, news)
    if np.mean(np.diff(move) != 0) < 0.2:
        return share
    kept = _ordinary(move, known)  # its jumps at setpoint steps can drown the rest
    return max(share, _explained(move[kept], known[kept], news[kept]))


def _ordinary(move: Array, causes: Array) -> Mask:
    """All but the few rows that `causes` explain worst."""
    kept = np.ones(len(move), bool)
    for _ in range(4):
        left = np.abs(unexplained(move[kept], causes[kept]))
        kept[kept] = left <= np.quantile(left, 0.98)
    return kept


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

"""The steady-state stage of csrc/host/nn_target.h: which goals can be met, and which must give way."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.kernel import Struct, lib, pointer
from nnedge.records import Array, Flags, Target

ROWS_BEYOND = 0.014  # the share on which normal scatter passes any of the limits that the unit may rest on
TRIP_SIGMAS: int = lib.NN_TRIP_SIGMAS


class Goals:
    """`scatter` is each CV's first standard deviation about its aim, and `noise` its sensor's part of it."""

    def __init__(
        self, plant: Plant, tolerances: Array, seen: Array, scatter: Array, noise: Array, memory: float
    ) -> None:
        cvs, mvs = plant.controlled.values(), plant.manipulated.values()
        binding = np.clip(sum(tag.limits is not None for tag in cvs), 1, len(mvs))
        strokes = np.ptp(seen, axis=0)
        self.strokes = np.where(strokes > 0, strokes, [tag.span for tag in mvs])
        self.at, self.moves = np.zeros((2, len(mvs)))
        self.results, self._reached, self._setpoints, self._doubt = np.zeros((4, len(cvs)))
        self.gains, self._bounds = np.zeros((len(cvs), len(mvs))), np.zeros((2, len(mvs)))
        self._blind, self._zone = np.zeros(len(cvs), bool), np.zeros((2, len(cvs)))
        self._verdicts = np.zeros((lib.NN_VERDICTS, len(cvs)), bool)
        self._struct = Struct(
            "nn_target",
            moves=len(mvs),
            outputs=len(cvs),
            trips=plant.trips,
            limits=plant.limits,
            priorities=ranks(plant),
            tolerances=tolerances,
            strokes=self.strokes,
            seen=seen.copy(),
            rest=np.array([np.nan if tag.target is None else tag.target for tag in mvs]),
            costs=np.array([tag.cost or 0.0 for tag in mvs]),
            variance=scatter**2,
            noise=noise**2,
            scatter_rate=1 / memory,
            limit_sigmas=-NormalDist().inv_cdf(ROWS_BEYOND / binding),
            setpoints=self._setpoints,
            doubt=self._doubt,
            blind=self._blind,
            goals=np.zeros((lib.NN_GOALS, 2, len(cvs))),
            leash=np.zeros((2, len(mvs))),
            bounds=self._bounds,
            at=self.at,
            results=self.results,
            gains=self.gains,
            target=self.moves,
            reached=self._reached,
            zone=self._zone,
            verdicts=self._verdicts,
        )
        self._struct.set(work=np.zeros(lib.nn_target_work(self._struct.c)))

    def measure(self, readings: Array) -> None:
        """Learn the scatter from readings that stray into the margins of the last target."""
        lib.nn_target_measure(self._struct.c, readings.tolist())

    def ask(
        self,
        setpoints: Array,
        stride: float,
        predicts: bool,
        blind: Flags | None = None,
        doubt: Array | None = None,
    ) -> None:
        """Set the goals.

        Costs move the MVs `stride` strokes from `at`, and past the history only if the model `predicts`.
        A `blind` CV is known only by its estimate, so its goals give way to those that are measured.
        `doubt` is the standard deviation of the true CVs about their soft sensors' readings.
        """
        self._setpoints[...] = setpoints
        self._blind[...] = False if blind is None else blind
        self._doubt[...] = 0.0 if doubt is None else doubt
        lib.nn_target_ask(self._struct.c, stride, predicts)

    def solve(self, bounds: Array) -> bool:
        """Find `moves` between a low and a high row, for the model that `at`, `results` and `gains` hold."""
        self._bounds[...] = bounds
        return bool(lib.nn_target_solve(self._struct.c))

    def target(self) -> Target:
        """What the last solve found."""
        verdicts = self._verdicts.copy()
        lost = verdicts[lib.NN_LIMIT_LOST :]
        return Target(
            self.moves.copy(),
            self._reached.copy(),
            self._zone.copy(),
            verdicts[lib.NN_BINDS],
            verdicts[lib.NN_YIELDS],
            verdicts[lib.NN_SHORT],
            lost if any(lost.flat) else None,
        )


def ranks(plant: Plant) -> NDArray[np.int32]:
    """Each CV's priority, counted from 0 for the first."""
    priorities = [tag.priority for tag in plant.controlled.values()]
    return np.unique(priorities, return_inverse=True)[1].astype(np.int32)


def narrowed(bounds: Array, margins: Array) -> Array:
    """A low and a high row, each moved inward, but not past the other."""
    bounds = bounds.copy()
    lib.nn_narrow(len(margins), pointer(bounds), margins.tolist())
    return bounds

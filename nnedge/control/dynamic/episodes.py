"""The learner's long memory: the stretches that show the most of each operating region."""

import numpy as np

from nnedge.archive import State
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array, Recording, stretch_starts

ROWS, LEAST_COUNT = 3000, 6  # that are kept
BINS = 4  # regions in the span that a tag covered in the history
FARTHEST = 6  # such spans, beyond which all is one region
LIVELY = 0.01  # the variance, in those spans, at which a second episode in a region adds half as much
AGEING = 0.97  # an episode's worth beside the next one's, so that a newer one replaces its like
CANDIDATES = 40  # of a long history's episodes


class Episodes:
    """An episode is a table whose columns are a row number, the MVs, the DVs, the CVs and the setpoints."""

    def __init__(self, first: ProcessModel, length: int) -> None:
        self.length, self._low, self._spans = length, first.seen[0], np.ptp(first.seen, axis=0)
        self._spans[self._spans == 0] = np.inf
        self._edges = 1 + np.array([0, first.signs.shape[1], len(first.centre), len(self._low)])
        self._tables: list[Array] = []
        self._next = 0  # rows are numbered here, with a jump where one does not follow the last

    def add(self, recording: Recording, follows: bool = False) -> None:
        """With `follows`, its first row comes straight after the last one that was added."""
        setpoints = recording.setpoints
        if setpoints is None:
            setpoints = np.full(recording.controlled.shape, np.nan)
        numbers = self._next + np.arange(len(recording))
        numbers += np.searchsorted(recording.starts, np.arange(len(recording)), "right") - follows
        tags = recording.manipulated, recording.disturbances, recording.controlled, setpoints
        tables = np.array_split(np.column_stack([numbers, *tags]), max(len(recording) // self.length, 1))
        if len(tables) > CANDIDATES:
            liveliest = np.argsort([-self._shown(table).sum() for table in tables])[:CANDIDATES]
            tables = [tables[i] for i in sorted(liveliest)]
        self._tables += [table.copy() for table in tables]
        self._next = int(numbers[-1]) + 1
        shown = [self._shown(table) for table in self._tables]
        while len(shown) > max(ROWS // self.length, LEAST_COUNT):
            worth = np.array(shown) * AGEING ** np.arange(len(shown))[::-1, None]
            least = np.log(LIVELY + (worth.sum(axis=0) - worth).clip(0))[:-1].sum(axis=1).argmax()
            del shown[least], self._tables[least]

    def each(self) -> list[Recording]:
        return [self._recording(table) for table in self._tables]

    def joined(self, wanted: list[bool] | None = None) -> Recording | None:
        """Those that are wanted, or all. None if there are none."""
        tables = self._tables if wanted is None else self._chosen(wanted)
        return self._recording(np.vstack(tables)) if tables else None

    def keep(self, wanted: list[bool]) -> None:
        self._tables = self._chosen(wanted)

    def state(self) -> State:
        return {str(index): table for index, table in enumerate(self._tables)}

    def restore(self, state: State) -> None:
        self._tables = [state[str(index)] for index in range(len(state))]
        self._next = int(self._tables[-1][-1, 0]) + 2 if self._tables else 0

    def _chosen(self, wanted: list[bool]) -> list[Array]:
        return [table for table, keep in zip(self._tables, wanted, strict=True) if keep]

    def _recording(self, table: Array) -> Recording:
        numbers, mvs, dvs, cvs, setpoints = np.hsplit(table, self._edges)
        # A history's moves were not made for a setpoint, so its readings stand in for one that changes.
        setpoints = np.where(np.isnan(setpoints).all(axis=1, keepdims=True), np.nan_to_num(cvs), setpoints)
        return Recording(cvs, mvs, dvs, stretch_starts(numbers[:, 0]), setpoints)

    def _shown(self, table: Array) -> Array:
        """Per tag and region, the share of the rows that lie there, times the tag's variance."""
        shown = np.zeros((len(self._low), BINS * (2 * FARTHEST + 1) + 1))
        for bins, tag in zip(
            shown, ((table[:, 1 : self._edges[-1]] - self._low) / self._spans).T, strict=True
        ):
            if len(tag := tag[~np.isnan(tag)]):
                regions = (BINS * (tag.clip(-FARTHEST, FARTHEST + 1) + FARTHEST)).astype(int)
                bins[:] = np.bincount(regions, minlength=len(bins)) * tag.var() / len(table)
        return shown.ravel()

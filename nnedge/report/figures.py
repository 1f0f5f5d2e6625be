"""The charts of each section of the report."""

from collections.abc import Iterator

import numpy as np

from nnedge.config import Plant
from nnedge.models.glitches import seen
from nnedge.records import Array, Recording, Training
from nnedge.report.charts import BLACK, BLUE, GREY, ORANGE, Chart, dots, histogram, line
from nnedge.report.dynamic_trials import DynamicTrials
from nnedge.report.loops import Loop
from nnedge.report.static_trials import StaticTrials

MAX_INPUTS = 48  # whose responses are drawn
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))
_Curve = tuple[Array, str, str]  # the values of each controlled tag, a name and a colour


class Figures:
    def __init__(self, plant: Plant, recording: Recording, training: Training) -> None:
        self.plant, self.recording, self.training = plant, recording, training
        self.static = plant.process.kind == "static"
        values = (*recording.controlled.T, *recording.manipulated.T, *recording.disturbances.T)
        self.columns: dict[str, Array] = dict(zip(plant.tags, values, strict=True))
        self.seen = {name: seen(column) for name, column in self.columns.items()}
        self.titles = {name: f"{name} ({tag.unit})" if tag.unit else name for name, tag in plant.tags.items()}

    def _axis(self, rows: int) -> tuple[Array, str]:
        if self.static:
            return np.arange(rows, dtype=float), "part"
        seconds = np.arange(rows, dtype=float) * self.plant.process.period
        unit, size = next((unit for unit in _TIME_UNITS if seconds[-1] > 5 * unit[1]), ("seconds", 1))
        return seconds / size, unit

    def data(self) -> Iterator[Chart]:
        x, axis = self._axis(len(self.recording))
        starts = list(self.recording.starts[1:])
        gaps = x[starts].tolist() if len(starts) <= 50 else []
        for name, values in self.columns.items():
            trace = dots(x, values, "") if self.static else line(x, values, "", BLUE, starts)
            yield Chart(name, self.titles[name], axis, [trace], gaps)

    def held_out(self) -> Iterator[Chart]:
        rows, starts = self.training.held_out, self.recording.starts
        x, axis = self._axis(len(self.recording))
        breaks = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | np.isin(rows, starts))[1:]
        for name, predicted in zip(self.plant.controlled, self.training.predicted.T, strict=True):
            title, measured = self.titles[name], self.columns[name][rows]
            if self.static:
                ends = np.array([self.seen[name].min(), self.seen[name].max()])
                traces = [line(ends, ends, "perfect", GREY), dots(measured, predicted, "predicted")]
            else:
                whole = line(x, self.columns[name], "measured", GREY, starts[1:], width=3)
                traces = [whole, line(x[rows], predicted, "predicted", BLUE, breaks)]
            yield Chart(name, title, "measured" if self.static else axis, traces)
            misses = dots(x[rows], measured - predicted, "")
            yield Chart(name, f"{title}: measured less predicted", axis, [misses])

    def responses(self, trials: StaticTrials | DynamicTrials) -> dict[str, list[Chart]]:
        """For each controlled tag, a chart for each input that moved."""
        inputs = enumerate([*self.plant.manipulated, *self.plant.disturbances])
        moving = [(column, name) for column, name in inputs if np.ptp(self.seen[name])][:MAX_INPUTS]
        tried = {name: self._response(trials, column) for column, name in moving}
        charts: dict[str, list[Chart]] = {}
        for index, target in enumerate(self.plant.controlled):
            every = np.array([curve[0][:, index] for *_, curves in tried.values() for curve in curves])
            scale = [float(every.min() - np.ptp(every) / 20), float(every.max() + np.ptp(every) / 20)]
            charts[target] = []
            for name, (x, axis, curves) in tried.items():
                traces = [line(x, values[:, index], label, colour) for values, label, colour in curves]
                charts[target].append(Chart(name, self.titles[name], axis, traces, scale=scale))
        return charts

    def _response(self, trials: StaticTrials | DynamicTrials, column: int) -> tuple[Array, str, list[_Curve]]:
        if isinstance(trials, StaticTrials):
            x, results = trials.sensitivity(column)
            return x, "", [(results, "", BLUE)]
        steps = [(*trials.step_response(column, sign), colour) for sign, colour in ((1, BLUE), (-1, ORANGE))]
        curves = [(change, f"{size:+.9g}", colour) for size, change, colour in steps]
        return *self._axis(len(curves[0][0])), curves

    def histograms(self) -> Iterator[Chart]:
        for name, values in self.seen.items():
            tag = self.plant.controlled.get(name)
            setpoint = [] if tag is None or tag.setpoint is None else [tag.setpoint]
            yield Chart(name, self.titles[name], "", [histogram(values)], setpoint)

    def loop(self, loop: Loop) -> Iterator[Chart]:
        x, axis = self._axis(len(loop.setpoints))
        runs = list(zip(loop.runs, (BLUE, ORANGE), strict=False))[::-1]
        for index, name in enumerate(self.plant.controlled):
            others = [line(x[: loop.start_up], run.controlled[:, index], "", GREY) for run in loop.others]
            goals = [("setpoint", loop.setpoints[:, index])]
            goals += [("limit", np.full(len(x), end)) for end in self.plant.limits[:, index]]
            aims = [
                line(x, y, word, BLACK, dash="dot", hold="next") for word, y in goals if np.isfinite(y[0])
            ]
            traces = [line(x, run.controlled[:, index], run.law, colour) for run, colour in runs]
            yield Chart(name, self.titles[name], axis, [*others, *aims, *traces])
        for index, name in enumerate(self.plant.manipulated):
            traces = [line(x, run.moves[:, index], run.law, colour, hold="next") for run, colour in runs]
            yield Chart(name, self.titles[name], axis, traces)

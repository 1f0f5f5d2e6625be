"""One HTML file that shows what a model was trained on, and how far to trust it."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.errors import Failure, InputError
from nnedge.history.read import History
from nnedge.records import Array, Training
from nnedge.report.charts import BLACK, BLUE, GREY, ORANGE, Chart, dots, histogram, line
from nnedge.report.trials import Loop, Trials
from nnedge.report.verdict import Verdict, judge

MAX_CHARTS = 48  # in one section; a browser needs a moment for each


def write_report(path: Path, plant: Plant, history: History, training: Training, state: State) -> Verdict:
    """`state` is that of the engine which was fitted on `history`."""
    trials = Trials(plant, history.recording, training, state)
    try:
        loop, failure = trials.closed_loop(), ""
    except (InputError, Failure) as error:
        loop, failure = None, str(error)
    verdict = judge(plant, history, training, loop)
    drawings = _Drawings(plant, history, training)
    sections = {
        "data": drawings.data(),
        "held_out": drawings.held_out(),
        "responses": drawings.responses(trials),
        "seen": drawings.seen(),
        "loop": drawings.loop(loop) if loop else iter(()),
    }
    pages = Environment(
        loader=PackageLoader("nnedge.report", "."), autoescape=True, undefined=StrictUndefined
    )
    page = pages.get_template("training.html").render(
        plant=plant,
        static=trials.static,
        history=history,
        training=training,
        verdict=verdict,
        trial=loop,
        failure=failure,
        columns=drawings.columns,
        charts={name: list(islice(charts, MAX_CHARTS + 1)) for name, charts in sections.items()},
        max_charts=MAX_CHARTS,
        plotly=get_plotlyjs(),
    )
    path.write_text(page, encoding="utf-8", errors="replace")
    return verdict


class _Drawings:
    def __init__(self, plant: Plant, history: History, training: Training) -> None:
        self.plant, self.recording, self.training = plant, history.recording, training
        self.static = plant.process.kind == "static"
        values = (*self.recording.controlled.T, *self.recording.manipulated.T, *self.recording.disturbances.T)
        self.columns: dict[str, Array] = dict(zip(plant.tags, values, strict=True))
        self.titles = {name: f"{name} ({tag.unit})" if tag.unit else name for name, tag in plant.tags.items()}

    def _axis(self, rows: int) -> tuple[Array, str]:
        if self.static:
            return np.arange(rows, dtype=float), "part"
        seconds = np.arange(rows, dtype=float) * self.plant.process.period
        units = (("days", 86400), ("hours", 3600), ("minutes", 60))
        unit, size = next((unit for unit in units if seconds[-1] > 5 * unit[1]), ("seconds", 1))
        return seconds / size, unit

    def data(self) -> Iterator[Chart]:
        x, axis = self._axis(len(self.recording))
        starts = list(self.recording.starts[1:])
        for name, values in self.columns.items():
            gaps = x[starts].tolist() if len(starts) <= 50 else []
            trace = dots(x, values, "") if self.static else line(x, values, "", BLUE, starts)
            yield Chart(self.titles[name], axis, [trace], gaps)

    def held_out(self) -> Iterator[Chart]:
        rows = self.training.held_out
        x, axis = self._axis(len(self.recording))
        breaks = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | np.isin(rows, self.recording.starts))[1:]
        for name, predicted in zip(self.plant.controlled, self.training.predicted.T, strict=True):
            title, measured = self.titles[name], self.columns[name][rows]
            if self.static:
                ends = np.array([measured.min(), measured.max()])
                yield Chart(
                    title,
                    "measured",
                    [line(ends, ends, "perfect", GREY), dots(measured, predicted, "predicted")],
                )
            else:
                behind = line(x[rows], measured, "measured", GREY, breaks, width=4)
                yield Chart(title, axis, [behind, line(x[rows], predicted, "predicted", BLUE, breaks)])
            yield Chart(f"{title}: measured less predicted", axis, [dots(x[rows], measured - predicted, "")])

    def responses(self, trials: Trials) -> Iterator[Chart]:
        sources = list(enumerate([*self.plant.manipulated, *self.plant.disturbances]))
        moving = [(column, name) for column, name in sources if np.ptp(self.columns[name])][: MAX_CHARTS + 1]
        tried = {name: self._response(trials, column) for column, name in moving}
        for index, target in enumerate(self.plant.controlled):
            every = np.concatenate(
                [values[:, index] for *_, curves in tried.values() for values, *_ in curves]
            )
            span = [float(every.min() - np.ptp(every) / 20), float(every.max() + np.ptp(every) / 20)]
            for source, (x, axis, curves) in tried.items():
                traces = [line(x, values[:, index], name, hue) for values, name, hue in curves]
                yield Chart(f"{self.titles[source]} → {self.titles[target]}", axis, traces, span=span)

    def _response(self, trials: Trials, column: int) -> tuple[Array, str, list[tuple[Array, str, str]]]:
        if self.static:
            x, results = trials.sensitivity(column)
            return x, "", [(results, "", BLUE)]
        steps = [(*trials.step_response(column, sign), hue) for sign, hue in ((1, BLUE), (-1, ORANGE))]
        curves = [(change, f"step of {size:+g}", hue) for size, change, hue in steps]
        return *self._axis(len(curves[0][0])), curves

    def seen(self) -> Iterator[Chart]:
        for name, values in self.columns.items():
            setpoint = [self.plant.controlled[name].setpoint] if name in self.plant.controlled else []
            yield Chart(self.titles[name], "", [histogram(values)], setpoint)

    def loop(self, loop: Loop) -> Iterator[Chart]:
        x, axis = self._axis(len(loop.setpoints))
        runs = list(zip(loop.runs, (BLUE, ORANGE), strict=False))[::-1]
        for index, name in enumerate(self.plant.controlled):
            setpoint = line(x, loop.setpoints[:, index], "setpoint", BLACK, dash="dot", shape="hv")
            traces = [line(x, run.controlled[:, index], run.law, hue) for run, hue in runs]
            yield Chart(self.titles[name], axis, [setpoint, *traces])
        for index, name in enumerate(self.plant.manipulated):
            traces = [line(x, run.moves[:, index], run.law, hue, shape="hv") for run, hue in runs]
            yield Chart(self.titles[name], axis, traces)

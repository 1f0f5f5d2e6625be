"""One HTML file that shows what a model was trained on, and how far to trust it."""

from datetime import datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from nnedge import quantities
from nnedge.archive import State
from nnedge.config import Plant
from nnedge.history.read import History
from nnedge.records import Training
from nnedge.report.examination import examine
from nnedge.report.figures import MAX_INPUTS, Figures
from nnedge.report.verdict import Verdict

_OPEN_DISTURBANCES = 6  # with more, their charts are folded away


def write_report(
    path: Path,
    plant: Plant,
    history: History,
    training: Training,
    state: State,
    model: int,
    active: int | None,
) -> Verdict:
    """`state` is that of the engine which was fitted on `history`, and `model` its number in the store.

    `active` is the active model so far. The report says that a trusted one takes its place.
    """
    history, trials, loop, failure, verdict = examine(plant, history, training, state)
    figures = Figures(plant, history.recording, training)
    pages = Environment(
        loader=PackageLoader("nnedge.report", "."), autoescape=True, undefined=StrictUndefined
    )
    page = pages.get_template("training.html").render(
        plant=plant,
        static=plant.process.kind == "static",
        history=history,
        training=training,
        model=model,
        active=active,
        date=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        number=quantities.number,
        duration=quantities.duration,
        estimates={(path.source, path.target): quantities.estimates(plant, path) for path in training.paths},
        verdict=verdict,
        trial=loop,
        failure=failure,
        figures=figures,
        responses=figures.responses(trials),
        max_inputs=MAX_INPUTS,
        folded=list(plant.disturbances) if len(plant.disturbances) > _OPEN_DISTURBANCES else [],
        chart_script=(Path(__file__).parents[1] / "web/static/chart.js").read_text("utf-8"),
    )
    path.write_text(page, encoding="utf-8", errors="replace")
    return verdict

"""Draw the README's picture: a random plant under nnedge and under the hindsight PID of tools.bench.blind.

The seed is one of that benchmark's, chosen for a score near its mean. Choose anew if the two move apart.
"""

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from nnedge import Controller
from nnedge.records import Array
from nnedge.sim.loop import Loop
from nnedge.sim.process import Rival
from tools.bench.blind import PidSearch, as_law
from tools.bench.rivals import play
from tools.random_plants import random_plant

SEED = 20_012
SHOWN = slice(1, 7)  # of the script's setpoints: the first six that are scored
FILE = Path(__file__).resolve().parents[2] / "docs" / "beside-pid.svg"
WIDTH, HEIGHT, LEFT, RIGHT = 860, 330, 44, 850
GREY, ORANGE, BLUE = "#666", "#e08214", "#0b5cad"


def run(loop: Loop, law: Rival) -> tuple[Array, Array]:
    """The setpoint, true CV and MV in each period that is shown, and the whole run's error and travel."""
    rows = []

    def recorded(readings: Array | None, dvs: Array, setpoints: Array) -> Array:
        moves = law(readings, dvs, setpoints)
        rows.append((setpoints[0], loop.truth[0], moves[0]))
        return moves

    score = np.array(play(loop, recorded))
    return np.array(rows[SHOWN.start * loop.hold : SHOWN.stop * loop.hold]).T, score


def text(x: float, y: float, words: str, colour: str = GREY, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" text-anchor="{anchor}">{words}</text>'


def panel(title: str, top: int, bottom: int, tick: int, lines: dict[str, Array]) -> list[str]:
    values = np.array([*lines.values()])
    ticks = tick * np.arange(values.min() // tick, np.ceil(values.max() / tick) + 1)
    heights = np.interp(ticks, ticks[[0, -1]], [bottom, top])
    parts = [text(LEFT, top - 7, title, "#222")]
    for value, y in zip(ticks, heights, strict=True):
        parts += [f'<path d="M{LEFT} {y:.0f}H{RIGHT}" stroke="#e6e6e6"/>']
        parts += [text(LEFT - 6, y + 4, f"{value:g}", anchor="end")]
    for colour, line in lines.items():
        places = zip(np.linspace(LEFT, RIGHT, len(line)), np.interp(line, ticks, heights), strict=True)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        style = 'stroke-dasharray="4 3"' if colour == GREY else 'stroke-width="1.7"'
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" {style}/>')
    return parts


def main() -> None:
    kind = random_plant(SEED)
    controller = Controller(kind().plant)
    controller.fit(kind().history())
    (setpoints, our_cv, our_mv), ours = run(kind(), as_law(controller, learning=True))
    (_, pid_cv, pid_mv), pid = run(loop := kind(), loop.rival(PidSearch(kind).best()))
    error, travel = ours / pid
    caption = (
        "A simulated plant with a typical score. Over the whole run, nnedge has "
        f"{error:.0%} of the PID's error, for {travel:.1f} times its valve travel."
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"',
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>',
        text(400, 19, "- - setpoint"),
        text(490, 19, "— nnedge, with no tuning", BLUE),
        text(RIGHT, 19, "— PID, tuned with hindsight", ORANGE, "end"),
        *panel("Controlled variable", 26, 196, 5, {GREY: setpoints, ORANGE: pid_cv, BLUE: our_cv}),
        *panel("Valve, %", 224, 298, 50, {ORANGE: pid_mv, BLUE: our_mv}),
        text(LEFT, HEIGHT - 10, caption),
        "</svg>\n",
    ]
    FILE.write_text("\n".join(parts), encoding="utf-8")
    print(f"{kind.title}: the PID's error over nnedge's is {1 / error:.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

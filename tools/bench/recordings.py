"""Made-up recordings whose truth is known, for testing and scoring identification."""

from typing import Any

import numpy as np

from nnedge.config import Plant
from nnedge.models.dynamic import ProcessModel, identify
from nnedge.records import Array, Recording, Training


def steps(rng: np.random.Generator, rows: int, shortest: int, longest: int) -> Array:
    """Random levels from -1 to 1."""
    count = rows // shortest + 1
    return np.repeat(rng.uniform(-1, 1, count), rng.integers(shortest, longest + 1, count))[:rows]


def lagged(signal: Array, lag: float, delay: int = 0) -> Array:
    """A first-order lag behind a dead time, from rest at zero."""
    pole = np.exp(-1 / lag)
    pulse = np.append(np.zeros(delay + 1), (1 - pole) * pole ** np.arange(int(30 * lag) + 1))
    return np.convolve(signal, pulse)[: len(signal)]


def recording(moves: Array, readings: Array, loads: Array | None = None, **more: Any) -> Recording:
    rows = len(moves)
    disturbances = np.zeros((rows, 0)) if loads is None else loads.reshape(rows, -1)
    return Recording(readings.reshape(rows, -1), moves.reshape(rows, -1), disturbances, **more)


def plant_for(history: Recording, period: float = 1.0, sign: int = 0, **model: Any) -> Plant:
    """Tags y0…, u0… and d0…, with `sign` stated for the gain of u0 on y0."""
    wide = {"range": [-100, 100]}
    moves: dict[str, Any] = {f"u{i}": {**wide, "safe": 0} for i in range(history.manipulated.shape[1])}
    if sign:
        moves["u0"]["gain_sign"] = {"y0": sign}
    return Plant.model_validate(
        {
            "process": {"kind": "dynamic", "period": period},
            "controlled": {f"y{i}": {**wide, "setpoint": 0} for i in range(history.controlled.shape[1])},
            "manipulated": moves,
            "disturbances": {f"d{i}": wide for i in range(history.disturbances.shape[1])},
            "model": model,
        }
    )


def fit(history: Recording, **settings: Any) -> tuple[ProcessModel, Training]:
    return identify(plant_for(history, **settings), history, 0, lambda done: None)


def free_run_error(model: ProcessModel, fresh: Recording, shown: int = 50) -> float:
    hidden = np.where(np.arange(len(fresh))[:, None] < shown, fresh.controlled, np.nan)
    predicted = model.forecast(Recording(hidden, fresh.manipulated, fresh.disturbances))
    return float(np.sqrt(np.mean((predicted - fresh.controlled)[shown:] ** 2)))


def under_pi(seed: int, setpoint_steps: bool, rows: int = 1500) -> tuple[Recording, float]:
    """A random PI loop with an unmeasured load, and the true gain. The setpoint is not recorded."""
    rng = np.random.default_rng(seed)
    gain, lag, delay = rng.choice([-1, 1]) * rng.uniform(0.5, 3), rng.uniform(5, 30), int(rng.integers(8))
    load = [lagged(rng.normal(size=rows), 100), steps(rng, rows, 60, 200), lagged(rng.normal(size=rows), 20)]
    push = load[seed % 3] * rng.uniform(0.05, 0.3) / load[seed % 3].std()
    setpoints = gain * steps(rng, rows, 70, 150) * setpoint_steps
    noise = abs(gain) * rng.choice([0.002, 0.01, 0.03]) * rng.normal(size=rows)
    proportional = min(lag / (3 * (delay + 1)), 4) / gain
    moves, readings, level, integral = np.zeros(rows), np.zeros(rows), 0.0, 0.0
    for row in range(rows):
        readings[row] = level + noise[row]
        error = setpoints[row] - readings[row]
        moves[row] = proportional * error + integral
        integral += proportional * error / lag
        level += (gain * (moves[row - delay] + push[row]) - level) * -np.expm1(-1 / lag)
    return recording(moves, readings), float(gain)

"""A regulator as a folder of freestanding C."""

import re
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from nnedge.control.limits import Limits
from nnedge.deploy.regulator import Regulator, opened
from nnedge.kernel import CORE_SOURCES
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP
from nnedge.records import Array

VECTORS = 16
_GENERATED = ("nnedge_model.h", "nnedge_model.c", "nnedge_selftest.c")


def write_c(regulator: Regulator, folder: Path) -> None:
    network, kernel = regulator.network, ["nn_activation.h", "nn_scalar.inc"]
    if regulator.law is not None:
        network = network if isinstance(network, FixedMLP) else network.quantize()  # the law is in integers
        kernel += ["nn_inverse.c", "nn_inverse.h"]
    rows = network.scaling[0].from_network(np.random.default_rng(0).uniform(-1, 1, (VECTORS, network.inputs)))
    if isinstance(network, FixedMLP):
        inputs, outputs = network.word_scaling
        # Each input lies in the middle of a word, so that no rounding is in doubt.
        rows = inputs.from_network(network.encode(rows))
        kernel += ["nn_fixed.c", "nn_fixed.h", "nn_fixed.inc"]
    else:
        inputs, outputs = network.scaling
        kernel += ["nn_float.c", "nn_float.h", "nn_activation.inc"]
    rows = rows.astype(np.float32).astype(np.float64)
    answers, limits = network.predict(rows), regulator.limits
    if limits:
        answers = answers.clip(limits.low, limits.high)
    values = {
        "shape": network.shape,
        "fixed": isinstance(network, FixedMLP),
        "law": regulator.law,
        "safe": regulator.safe,
        "limits": limits and _limit_values(limits),
        "state_size": regulator.state_size,
        "inputs": regulator.inputs,
        "outputs": regulator.outputs,
        "scalings": {
            "input_offsets": inputs.offset,
            "input_remainders": inputs.offset - inputs.offset.astype(np.float32),  # what a float cannot hold
            "input_scales": inputs.scale,
            "output_offsets": outputs.offset,
            "output_scales": outputs.scale,
        },
        "rows": rows,
        "answers": answers,
        "allowed": 1e-4 * np.abs(network.scaling[1].scale) + 1e-6 * np.abs(answers).max(axis=0),
        **(_fixed_values(network, rows) if isinstance(network, FixedMLP) else _float_values(network)),
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nnedge.deploy"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"numbers": _numbers, "comment": _comment}
    texts = {name: templates.get_template(f"{name}.jinja").render(values) for name in _GENERATED}
    folder.mkdir(parents=True, exist_ok=True)
    for name in kernel:
        (folder / name).write_bytes((CORE_SOURCES / name).read_bytes())
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _fixed_values(network: FixedMLP, rows: Array) -> dict[str, Any]:
    words = network.encode(rows)
    return {
        "words": network.words,
        "net": opened(network),
        "row_words": words,
        "answer_words": network.predict_words(words),
    }


def _limit_values(limits: Limits) -> dict[str, Array]:
    steps = np.minimum(limits.max_step, limits.high - limits.low)
    return {"lowest": limits.low, "highest": limits.high, "max_steps": steps, "safe_moves": limits.resting}


def _float_values(network: MLP) -> dict[str, Any]:
    starts = np.cumsum([0, *network.shape.sizes[1:-1]]).tolist()
    layers = zip(network.matrices(), network.shape.activations, starts, strict=True)
    return {
        "layers": [{"weights": weights, "activation": a.name, "at": at} for weights, a, at in layers],
        "inputs_at": starts[-1],
    }


def _numbers(array: NDArray[Any]) -> str:
    whole = array.dtype.kind == "i"
    words = [str(value) if whole else f"{np.float32(value):.8e}f" for value in array.ravel()]
    return "{\n" + textwrap.indent(textwrap.fill(", ".join(words), 106), "    ") + "\n}"


def _comment(text: str) -> str:
    """A user's words, unable to end the comment or to continue its line."""
    return re.sub(r"[*?\\]", "_", "".join(filter(str.isprintable, text)))

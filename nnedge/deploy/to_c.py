"""A regulator as a folder of freestanding C."""

import re
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from nnedge.deploy.regulator import Regulator, opened, state_size
from nnedge.kernel import CORE_SOURCES
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP

VECTORS = 16
_FLOAT_KERNEL = ("nn_float.c", "nn_float.h", "nn_activation.inc")
_FIXED_KERNEL = ("nn_fixed.c", "nn_fixed.h", "nn_fixed.inc")
_LAW_KERNEL = ("nn_inverse.c", "nn_inverse.h")
_SHARED_KERNEL = ("nn_activation.h", "nn_scalar.inc")
_GENERATED = ("nnedge_model.h", "nnedge_model.c", "nnedge_selftest.c")


def write_c(regulator: Regulator, folder: Path) -> None:
    network, law = regulator.network, None
    if regulator.law is not None:
        network = network if isinstance(network, FixedMLP) else network.quantize()  # the law is in integers
        law = {"parameters": regulator.law, "state_size": state_size(regulator), "moves_at": regulator.law[1]}
    fixed = isinstance(network, FixedMLP)
    inputs, outputs = network.word_scaling if isinstance(network, FixedMLP) else network.scaling
    rows = network.scaling[0].from_network(np.random.default_rng(0).uniform(-1, 1, (VECTORS, network.inputs)))
    if isinstance(network, FixedMLP):  # at the middle of a word, where no rounding is in doubt
        rows = inputs.from_network(network.encode(rows))
    rows = rows.astype(np.float32)
    answers = network.predict(rows.astype(np.float64))
    values = {
        "shape": network.shape,
        "fixed": fixed,
        "law": law,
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
    for name in (
        *_SHARED_KERNEL,
        *(_FIXED_KERNEL if fixed else _FLOAT_KERNEL),
        *(_LAW_KERNEL if law else ()),
    ):
        (folder / name).write_bytes((CORE_SOURCES / name).read_bytes())
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _fixed_values(network: FixedMLP, rows: NDArray[np.float32]) -> dict[str, Any]:
    words = network.encode(rows.astype(np.float64))
    return {
        "words": network.words,
        "net": opened(network),
        "row_words": words,
        "answer_words": network.predict_words(words),
    }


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
    return (
        "{\n" + textwrap.fill(", ".join(words), 110, initial_indent="    ", subsequent_indent="    ") + "\n}"
    )


def _comment(text: str) -> str:
    """A user's words, unable to end the comment or to continue its line."""
    return re.sub(r"[*?\\]", "_", "".join(filter(str.isprintable, text)))

"""The quality that a historian stores beside each value."""

import re
from collections.abc import Callable

import numpy as np

from nnedge.history.names import fold
from nnedge.history.parse.cells import Cells, factorize
from nnedge.history.types import Ambiguous, Mask

QUALITY_WORD = (
    r"(?:opc ?|data ?)?"
    r"(?:qualit\w*(?: ?code)?|qual|status(?: ?code)?|sts(?:_\d+)?|valid(?:ity)?|flags?"
    r"|is ?good|questionable|confidence|calidad|质量|品質)"
)
_GOOD = re.compile(r"\W*(good|ok\b|valid|normal|no (err|fault)|gut|gültig|bon|buen)|(19[2-9]|2[01]\d|0xc\w)$")
_BAD = re.compile(
    r"bad|uncertain|fail|err|fault|time ?out|invalid|not |stale|doubt|question|suspect|off ?(line|scan)"
    r"|down|lost|no data|schlecht|ungültig|unsicher|mauvais"
)
_MODE = re.compile(r"auto|man|cas|local|remote|open|closed|run|stop|o(n|ff)$")  # a status, but no quality


def is_good(labels: Cells, heading: str, stated: str | None, sure: bool) -> Mask:
    """Whether each label means good. Unless the column is `sure` to be a quality, unknown words pass."""
    codes, distinct = factorize(labels)
    words = [re.sub(r"[.,]0+$", "", fold(text.strip())) for text in distinct]
    yes = ("1", "true") if re.search(r"valid|good", fold(heading)) else ()

    def those(test: Callable[[str], object]) -> Mask:
        return np.array([bool(test(word)) for word in words])

    good = those(lambda word: _GOOD.match(word) or word in yes)
    bad = those(_BAD.search) & ~good
    if stated is not None:
        good = those([fold(label.strip()) for label in stated.split(",")].__contains__)
    elif not (sure or "192" in words) or those(_MODE.match).any():  # 192 is OPC's code for good
        good = ~bad
    elif not good.any():
        # Systems disagree on whether 0 is good, but most of a history's values are.
        counts = np.bincount(codes) * ~bad
        if "" in words:
            counts = those("".__eq__).astype(int)
        if counts.max() < 0.7 * counts.sum():
            choices = [words[i] for i in np.argsort(-counts)[:2]]
            raise Ambiguous(f"either code in '{heading}' could mean good", "good_quality", *choices)
        good = counts > counts.sum() / 2
    return np.asarray((good | those("".__eq__))[codes])

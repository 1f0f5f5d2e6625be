"""The quality that a historian stores beside each value."""

import re

import numpy as np
import pandas as pd

from nnedge.history.findings import Mask
from nnedge.history.names import fold

QUALITY_WORD = (
    r"(?:opc ?|data ?)?"
    r"(?:qualit\w*(?: ?code)?|qual|status(?: ?code)?|sts(?:_\d+)?|valid(?:ity)?|flags?|calidad|质量|品質)"
)
_BAD = re.compile(
    r"bad|uncertain|fail|err|fault|time ?out|invalid|not |stale|doubt|question|suspect|off|down|lost|no data"
    r"|schlecht|ungültig|unsicher|mauvais"
)
_GOOD = re.compile(r"\W*(good|ok\b|valid|normal|gut|gültig|bon|buen)|(19[2-9]|2[01]\d|0xc\w)$")  # 192: OPC


def is_good(labels: "pd.Series[str]", heading: str, stated: tuple[str | int, ...] | None, sure: bool) -> Mask:
    """Whether each label means good. Unless the column is `sure` to be a quality, unknown words pass."""
    codes, distinct = pd.factorize(labels)
    words = [re.sub(r"[.,]0+$", "", fold(str(label).strip())) for label in distinct.tolist()]
    if stated is not None:
        good = [word in [fold(str(label)) for label in stated] for word in words]
        return np.array([*good, True])[codes]
    bad = np.array([bool(_BAD.search(word)) and not word.startswith("good") for word in words], bool)
    good_words = [
        bool(_GOOD.match(w)) or ("valid" in heading.casefold() and w in ("1", "true")) for w in words
    ]
    passed = np.array(good_words, bool) & ~bad
    if not sure:
        passed = ~bad if "192" not in words else passed
    elif not passed.any():
        # Systems disagree on whether 0 is good, but most of a history's values are.
        counts = np.bincount(codes % (len(words) + 1), minlength=len(words) + 1) * np.append(~bad, True)
        passed = (np.arange(len(words)) == counts.argmax()) & ~bad
    return np.append(passed | np.array([not word for word in words], bool), True)[codes]

"""Numbers as people and programs spell them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from nnedge.history.findings import NOT_A_NUMBER, Ambiguous
from nnedge.history.names import UNIT
from nnedge.records import Array

_SPELLINGS = {
    mark: re.compile(
        rf"(?P<sign>[-+(]?) ?(?=[{mark}]?\d)(?P<whole>[1-9]\d{{0,2}}(?:[{other}'’ ]\d{{3}})+|\d*)"
        rf"(?:[{mark}](?P<part>\d*))?(?P<power>[eE][-+]?\d+)?(?P<after>[-)]?) ?(?:{UNIT.pattern})?"
    )
    for mark, other in (".,", ",.")
}
_STATES = {
    **dict.fromkeys(["true", "on", "yes", "run", "running", "active", "wahr", "ein", "ja", "vrai"], 1.0),
    **dict.fromkeys(
        ["false", "off", "no", "stop", "stopped", "inactive", "falsch", "aus", "nein", "faux"], 0.0
    ),
}


@lru_cache(1 << 14)
def readings(text: str) -> dict[str, float]:
    """What a cell means under each decimal mark that it can be read with."""
    text = unicodedata.normalize("NFKC", text[:100]).strip().lstrip("='").strip('"')
    text = text.replace("−", "-").replace("–", "-")
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if (cell := spelling.fullmatch(text)) and (cell["sign"] == "(") == (cell["after"] == ")"):
            sign = "-" if cell["sign"] == "-" or cell["after"] else ""
            whole = re.sub(r"\D", "", cell["whole"])
            found[mark] = float(f"{sign}{whole}.{cell['part'] or 0}{cell['power'] or ''}")
    return found


def decimal_mark(columns: Iterable[Sequence[str]], semicolons: bool) -> str | None:
    """The mark that the cells show, if any. Only cells such as 1,234 can be read both ways."""
    votes, doubtful = [], []
    for column in columns:
        meanings = {cell: meaning for cell in column if (meaning := readings(cell))}
        votes += [mark for meaning in meanings.values() if len(meaning) == 1 for mark in meaning]
        twofold = [cell for cell, meaning in meanings.items() if len(set(meaning.values())) > 1]
        doubtful += [(cell, len(twofold) < len(meanings)) for cell in twofold[:1]]
    if votes:
        return max(".,", key=votes.count)
    for cell, beside_whole_numbers in doubtful:
        if beside_whole_numbers if semicolons else "," in cell:
            raise Ambiguous(f"the mark in '{cell}' could set off decimals or thousands", "decimal", ".", ",")
    return next(("," if "," in cell else "." for cell, _ in doubtful), None)


def numbers(cells: "pd.Series[str]", decimal: str | None, states: bool = False) -> Array:
    """A column's values. pandas has already converted one that holds nothing but plain numbers."""
    if cells.dtype.kind in "fiu":
        values = cells.to_numpy(float)
        return np.where(np.isinf(values), NOT_A_NUMBER, values)
    codes, distinct = pd.factorize(cells)
    texts = list(map(str, distinct.tolist()))
    mark = decimal or decimal_mark([texts], semicolons=False) or "."
    # With a decimal comma, a point sends the cell the slow way, since it may set off thousands.
    plain = texts if mark == "." else [text.replace(".", "?").replace(",", ".") for text in texts]
    values = np.append(pd.to_numeric(np.array(plain, object), errors="coerce"), np.nan)
    for odd in np.flatnonzero(~np.isfinite(values[:-1])):
        word = texts[odd].strip().casefold()
        meanings = readings(texts[odd])
        if meanings:
            values[odd] = meanings.get(mark, max(meanings.values()))
        elif states and word in _STATES:
            values[odd] = _STATES[word]
        else:
            values[odd] = NOT_A_NUMBER if word else np.nan
    return values[codes]

"""Numbers as people and programs spell them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress, permutations

import numpy as np

from nnedge.errors import InputError
from nnedge.history.names import UNIT
from nnedge.history.parse.cells import Cells, Packed, factorize
from nnedge.history.types import NOT_A_NUMBER, OFF, ON, Ambiguous, Mask, is_number
from nnedge.records import Array

# For each decimal mark: a number with thousands marks, an accountant's minus or a unit.
_SPELLINGS = {
    mark: re.compile(
        rf"(?P<sign>[-+(]?) ?(?=[{mark}]?\d)(?P<whole>[1-9]\d{{0,2}}(?:[{other}'’ ]\d{{3}})+|\d*)"
        rf"(?:[{mark}](?P<part>\d*))?(?P<power>[eE][-+]?\d+)?(?P<after>[-)]?) ?(?:{UNIT.pattern})?"
    )
    for mark, other in (".,", ",.")
}
_ON = "true on yes run running active heating wahr ein ja vrai"
_OFF = "false off no stop stopped inactive idle falsch aus nein faux"
STATES = dict.fromkeys(_ON.split(), ON) | dict.fromkeys(_OFF.split(), OFF)
_ONES = str.maketrans("23456789", "1" * 8)


@lru_cache(1 << 14)
def _readings(cell: str) -> dict[str, float]:
    """What a cell means under each decimal mark that it can be read with."""
    cell = unicodedata.normalize("NFKC", cell[:100]).strip().lstrip("='").strip('"')
    cell = cell.replace("−", "-").replace("–", "-")
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if (number := spelling.fullmatch(cell)) and (number["sign"] == "(") == (number["after"] == ")"):
            sign = "-" if number["sign"] == "-" or number["after"] else ""
            whole = re.sub(r"\D", "", number["whole"])
            found[mark] = float(f"{sign}{whole}.{number['part'] or 0}{number['power'] or ''}")
    return found


def is_numeral(cell: str) -> bool:
    return bool(_readings(cell.translate(_ONES)))  # a column has few forms, so the cache knows this one


def decimal_mark(columns: Iterable[Sequence[str]], semicolons: bool) -> str:
    """The mark that most cells show. Only those such as 1,234 can be read both ways."""
    votes, doubtful = [], []
    for column in columns:
        examples = dict(zip((cell.translate(_ONES) for cell in column), column, strict=True))
        meanings = {cell: meaning for form, cell in examples.items() if (meaning := _readings(form))}
        votes += [mark for meaning in meanings.values() if len(meaning) == 1 for mark in meaning]
        twofold = [cell for cell, meaning in meanings.items() if len(set(meaning.values())) > 1]
        doubtful += [(cell, len(twofold) < len(meanings)) for cell in twofold[:1]]
    if votes:
        return max(".,", key=votes.count)
    for cell, beside_whole_numbers in doubtful:
        if beside_whole_numbers if semicolons else "," in cell:
            raise Ambiguous(f"the mark in '{cell}' could set off decimals or thousands", "decimal", ".", ",")
    return "," if semicolons and not any("." in cell for cell, _ in doubtful[:1]) else "."


def numbers(cells: Cells, decimal: str, one_tag: bool = True) -> tuple[Array, Mask]:
    """A column's values, and those in which a mark was taken for thousands but could set off decimals."""
    if cells.dtype != object:
        return cells, np.zeros(len(cells), bool)
    codes, texts = factorize(cells)
    values = Packed.of(texts).numbers(decimal)
    example = next(compress(texts, np.isfinite(values)), "")
    doubtful, units = np.zeros(len(texts), bool), {"": example} if example else {}
    for odd in np.flatnonzero(~np.isfinite(values)):
        word, meanings = texts[odd].strip().casefold(), _readings(texts[odd])
        other = STATES.get(word, NOT_A_NUMBER) if word else np.nan
        values[odd] = meanings.get(decimal, max(meanings.values(), default=other))
        doubtful[odd] = any(abs(other) < abs(values[odd]) for other in meanings.values())
        if meanings and one_tag:
            units[re.sub(r".*\d ?", "", texts[odd].strip())] = texts[odd]
    for small, large in permutations(units, 2):  # a dashboard shows 950 W, and then 1.2 kW or 1.2 K
        if large[1:] == small and large[0] in ("kMmµ" if small else "K"):
            raise InputError(f"'{units[small]}' and '{units[large]}' share a column; export it unformatted")
    return values[codes], doubtful[codes]


def settle_states(values: Array, is_switch: bool) -> None:
    """On and Off are 1 and 0 for a switch, and for a tag with no numbers. Among numbers, they are faults."""
    if (states := (values == ON) | (values == OFF)).any():
        values[states] = values[states] > 0 if is_switch or not is_number(values).any() else NOT_A_NUMBER


def means_thousands(values: Array, doubtful: Mask) -> bool | None:
    """Whether a tag's doubtful marks set off thousands, by the size of its other values; None if unclear."""
    sure = np.abs(values[~doubtful & is_number(values) & (values != 0)])
    size = np.median(np.abs(values[doubtful]))
    if not len(sure):
        return None
    large, small = (bool(sure.min() / 5 < meaning < sure.max() * 5) for meaning in (size, size / 1000))
    return large if large != small else None

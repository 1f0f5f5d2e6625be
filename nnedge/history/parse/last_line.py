"""Whether a last line with no line end was cut short, as when a log is copied while it is written."""

import re
from itertools import pairwise

LOST = "\x7f"  # stands for characters that were never written
_WHOLE_PART = re.compile(r"[-+]?(\d*)")


def is_cut(row: list[str], above: list[list[str]]) -> bool:
    """Many programs write no last line end, so the row is whole unless the rows `above` speak against it."""
    if len(row) < 2 or not above:
        return False
    if len(row) < min(map(len, above)) or row[-1].endswith(LOST):
        return True
    cell, column = row[-1], _column(row, above)
    numbers = [other for other in column if re.search(r"\d", other)]
    if cell in column or cell == "0" or len(numbers) < 3:
        return False
    forms = set(map(_form, numbers))
    lacks_places = len(forms) == 1 and _starts(forms.pop(), _form(cell))
    starts_held_value = numbers[-1] == numbers[-2] and _starts(numbers[-1], cell)
    ends_in_a_mark = re.fullmatch(r"[-+\d.,]*([-+.,]|\d[eE][-+]?)", cell) is not None
    return lacks_places or starts_held_value or ends_in_a_mark or _drops_tenfold(cell, numbers)


def could_be_cut(row: list[str], above: list[list[str]]) -> bool:
    """Whether the last cell is a number with fewer characters than some above it."""
    return row[-1][-1:].isdecimal() and any(len(other) > len(row[-1]) for other in _column(row, above))


def _column(row: list[str], above: list[list[str]]) -> list[str]:
    return [other[len(row) - 1] for other in above if len(other) >= len(row)]


def _starts(text: str, start: str) -> bool:
    return text != start and text.startswith(start)


def _form(cell: str) -> str:
    """What follows the whole part, without its digits: 51.06 has the form .00."""
    return re.sub(r"\d", "0", _WHOLE_PART.sub("", cell, 1)).replace("-", "+")


def _drops_tenfold(cell: str, numbers: list[str]) -> bool:
    """Whether a whole number lacks a digit of the one above it, after a larger step than any before."""
    *wholes, last = (float("0" + _WHOLE_PART.findall(text)[0]) for text in [*numbers, cell])
    largest = max(abs(after - before) for before, after in pairwise(wholes))
    return not _form(cell) and wholes[-1] > 5 * last and wholes[-1] - last > largest

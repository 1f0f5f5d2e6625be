"""Errors meant for users: the message names the cause and the place, and needs no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, setting or argument is wrong. Commands exit with status 2."""


class Failure(RuntimeError):
    """The input was sound, but the work could not be done. Commands exit with status 1."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that a user most likely meant."""
    folded = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold(), folded, n=1, cutoff=0)
    return folded[matches[0]] if matches else None

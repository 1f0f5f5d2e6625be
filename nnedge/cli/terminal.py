"""Tables and progress bars, which stay plain without a terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Table

# Tag names and units are the user's text, never markup.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
if not console.is_terminal:
    console.width = 200


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    drawn = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in drawn.columns:
        column.overflow = "fold"
    for row in rows:
        drawn.add_row(*row)
    return drawn


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    errors = Console(stderr=True)
    with Bar(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(title, total=1.0)
        yield lambda done: bar.update(task, completed=done)

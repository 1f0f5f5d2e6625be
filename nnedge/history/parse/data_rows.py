"""Which rows of a table hold data: not blank ones, totals, those of other tags, or a last one cut short."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from nnedge.errors import InputError
from nnedge.history.names import likeness, match, tidy
from nnedge.history.parse.cells import Block, among, filled
from nnedge.history.parse.layout import Layout
from nnedge.history.types import Mask, Source, filled_down

_DIGIT = re.compile(r"\d")
_MEASURED = {
    "climate": "current temperature",
    "water_heater": "current temperature",
    "humidifier": "current humidity",
}
_SUMMARY = re.compile(  # the label of a row of statistics or limits
    r"(?i)((.* |sub)?(totals?|average)|sum(me)?|gesamt|avg|mean|median|mittelwert|count|anzahl|range"
    r"|m(in|ax)(imum)?|st(d|andard)\W*(dev\w*)?|stdev|sigma|variance|[cp]pk)\W*$"
    r"|(?P<limit>target|nominal|setpoint|soll(wert)?|tolerance|[ul][sc]l|low|high|upper|lower)\b\D*$"
)


def data_rows(blocks: Iterator[Block], layout: Layout, source: Source, timed: bool) -> Iterator[Block]:
    """`source` is told what was left out. In a `timed` table, totals drop out later, for want of a time."""
    blocks = (_not_blank(_whole_lines(rows, layout, source)) for rows in blocks)
    if layout.tag_column is not None:
        blocks = (_with_attributes(rows, layout, layout.tag_column, source) for rows in blocks)
        blocks = _of_wanted_tags(blocks, layout, layout.tag_column, source)
    elif not timed:
        blocks = (_no_summaries(rows, layout, source) for rows in blocks)
    return (rows for rows in blocks if len(rows.lines))


def misaligned(rows: Block, layout: Layout) -> Mask:
    """Which rows have more or fewer cells than there are headings, so that some are in the wrong column."""
    table, width = layout.table, len(layout.table.headings)
    extra = filled(rows.columns[width]) & (not table.workbook)
    if 2 * extra.sum() > len(extra) > 2:
        raise InputError(
            f"line {rows.lines[extra][0]} and most others have more cells than headings. "
            "Is a heading missing, or does a comma both separate cells and mark decimals?"
        )
    # Between spaces, there is no telling which cell is the missing one.
    return extra | ~filled(rows.columns[width - 1]) if table.header.dialect.name == "spaces" else extra


def _whole_lines(rows: Block, layout: Layout, source: Source) -> Block:
    """A last line with no line end was cut if it is shorter than all the 30 above it."""
    if not layout.table.open_end:
        return rows
    *above, last = layout.table.open_end
    if (tags := layout.tag_column) is not None:
        above = [row for row in above if row[tags : tags + 1] == last[tags : tags + 1]]
    cells, ends = [len(row) for row in above[-30:]], [row[-1] for row in above[-30:] if row[-1]]
    if last[-1] == "0":  # no larger number begins so
        ends = [end for end in ends if end.startswith("0")]
    if len(last) < min(cells, default=0) or 0 < len(last[-1].rstrip(".,\x7f")) < min(
        map(len, ends), default=0
    ):
        source.leave_out(np.array([True]), rows.lines[-1:], "the last line is cut short")
        return rows.take(np.s_[:-1])
    source.facts["last line"] = f"has no line end, and is taken as whole: it ends in '{tidy(last[-1])}'"
    return rows


def _not_blank(rows: Block) -> Block:
    blank = np.ones(len(rows.lines), bool)
    for cells in rows.columns.values():
        blank[blank] = ~filled(cells[blank])
        if not blank.any():
            return rows
    return rows.take(~blank)


def _with_attributes(rows: Block, layout: Layout, tag: int, source: Source) -> Block:
    """Each attribute of an entity is a tag too, such as climate.hall.temperature."""
    blocks, cells, state = [rows], rows.columns, layout.channels[0].column
    for column, name in layout.attributes.items():
        entities = dict.fromkeys(filter(None, cells[tag][filled(cells[column])]))
        # The state of a thermostat or a humidifier is only its mode.
        measured = [e for e in entities if _MEASURED.get(e.partition(".")[0]) == likeness(name)]
        cells[state] = np.where(among(cells[tag], {*measured}), cells[column], cells[state])
        source.facts |= dict.fromkeys(map(tidy, measured), f"is read from '{name}'")
        if layout.request.columns or not measured:
            blocks.append(more := rows.take(among(cells[tag], {*entities})))
            more.columns.update({tag: more.columns[tag] + f".{name}", state: more.columns[column]})
    columns = {i: np.concatenate([block.columns[i] for block in blocks]) for i in cells}
    return Block(np.concatenate([block.lines for block in blocks]), columns)


def _of_wanted_tags(blocks: Iterator[Block], layout: Layout, column: int, source: Source) -> Iterator[Block]:
    wanted, names, last = {likeness(name) for name in layout.request.columns}, set[str](), ""
    sample = layout.table.sample[column]
    for rows in blocks:
        tags = rows.columns[column]
        if 2 * sample.count("") > len(sample) and len(tags):  # as in a pivot table, a name heads its rows
            tags[0] = tags[0] or last
            tags[:] = filled_down(tags, filled(tags))
            last = tags[-1]
        names.update(filter(None, tags))
        yield rows.take(among(tags, {name for name in names if not wanted or likeness(name) in wanted}))
    source.names += sorted(map(tidy, names))


def _no_summaries(rows: Block, layout: Layout, source: Source) -> Block:
    labels, summaries = rows.columns[0], np.zeros(len(rows.lines), bool)
    if labels.dtype == object:
        found = list(map(_SUMMARY.match, labels))
        # A word such as "High" that comes again is a part's grade.
        limits = Counter(word[0] for word in found if word and word["limit"])
        summaries = np.array([word is not None and limits[word[0]] < 2 for word in found], bool)
    middle = layout.table.sample[0][len(layout.table.sample[0]) // 2 :][:20]
    if not match(layout.request.columns, layout.table.headings[:1]) and all(map(_DIGIT.search, middle)):
        # In any language, the rows at the head and the foot that have no part number or time are no parts.
        for way in (1, -1):
            worded = takewhile(lambda label: not _DIGIT.search(str(label)), labels[::way])
            summaries[::way][: len(list(worded))] = True
    source.leave_out(summaries, rows.lines, "a row of totals or limits")
    return rows.take(~summaries)

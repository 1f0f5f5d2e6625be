"""What is left out, what is refused, and what is written."""

import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnedge.config import parse_plant
from nnedge.errors import InputError
from nnedge.history.parse import table
from nnedge.history.parse.cells import Grid, Packed, UnclosedQuote
from nnedge.history.parse.text import MAX_BYTES
from nnedge.history.read import read_history
from nnedge.history.write import write_recording
from nnedge.records import Recording
from tests.history.made import TAGS, VALUES, assert_rows, comma, entries, iso, long, moment, plant, read, wide

BUT_20 = [*range(20), *range(21, 90)]
HOLED = [*range(30), *range(50, 90)]


def with_cell(text, row, column, cell):
    lines = [line.split(",") for line in text.splitlines()]
    lines[row + 1][column] = cell
    return "\n".join(map(",".join, lines))


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize("time", [iso, None])
@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        *(
            (cell, "not a number")
            for cell in ("Bad", "I/O Timeout", "#N/A", "NaN", "-inf", "OFF", "5\0\0", "> 50")
        ),
        ("", "no value"),
        ("-9999", "outside its range"),
        ("50,5", "do not line up"),
    ],
)
def test_a_bad_cell_is_left_out_and_splits_the_recording(tmp_path, kind, time, cell, reason):
    text = wide() if time else wide("temp,steam,feed", None)
    history = read(tmp_path, with_cell(text, 20, -2, cell), kind=kind)
    assert_rows(history, BUT_20, (0, 20))
    (group,) = history.left_out
    assert reason in group.reason
    assert list(group.places()) == [
        "0.csv line 22" if kind == "static" else str(moment(20)) if time else "40 s"
    ]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("Good", "Uncertain"),
        ("192", "0"),
        ("0", "1"),
        ("1", "0"),
        ("", "E"),
        ("OK", "Comm Fail"),
        ("100", "0"),
    ],
)
def test_quality(tmp_path, good, bad):
    text = long("Tag,Time,Value,Quality", "{tag},{time},{value}," + good)
    assert_rows(read(tmp_path, with_cell(text, 60, 3, bad)), unread=[20])
    assert_rows(read(tmp_path, with_cell(text, 61, 3, bad)), BUT_20, (0, 20))
    text = wide("time,temp.Quality,temp,steam,feed", lambda k: f"{iso(k)},{bad if k == 20 else good}")
    assert_rows(read(tmp_path, text), unread=[20])


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [("IsGood", True, False), ("Questionable", False, True), ("Confidence", 100, -1)],
)
def test_other_names_for_quality(tmp_path, heading, good, bad):
    text = long(f"Tag,Time,Value,{heading}", f"{{tag}},{{time}},{{value}},{good}")
    assert_rows(read(tmp_path, with_cell(text, 61, 3, str(bad))), BUT_20, (0, 20))


def test_stated_quality(tmp_path):
    text = wide("time,temp Q,temp,steam,feed", lambda k: f"{iso(k)},{7 if k < 20 else 3}")
    assert_rows(read(tmp_path, text, history="good_quality = 7"), range(20))


def test_a_bad_value_logged_on_change_lasts_until_the_next(tmp_path):
    log = sorted([*entries(on_change=True), (23, "steam", "Bad")], key=lambda entry: entry[0])
    assert_rows(read(tmp_path, long(log=log)), [*range(23), *range(30, 90)], (0, 23))


@pytest.mark.parametrize(
    "text",
    [wide(rows=HOLED), long(log=entries(rows=HOLED)), long(log=entries(True, HOLED))],
    ids=["wide", "long", "on change"],
)
def test_a_gap_is_never_bridged(tmp_path, text):
    history = read(tmp_path, text)
    assert_rows(history, HOLED, (0, 30))
    assert list(history.left_out[0].places()) == [f"{moment(29)} to {moment(50)}"]


@pytest.mark.parametrize(
    "time",
    ["2025-05-20 23:", "2025-05-20 23:5910:1", "2025-05-20 9999999999:59:10", "0001-01-01 00:00:00", "x"],
)
def test_a_damaged_time_costs_its_row(tmp_path, time):
    history = read(tmp_path, with_cell(wide(), 20, 0, time), history='timezone = "UTC"')
    assert_rows(history, BUT_20, (0, 20))
    assert history.left_out[0].reason == "no readable time"


def test_one_lost_row_or_one_silent_input_is_a_gap_too(tmp_path):
    assert_rows(read(tmp_path, wide(rows=BUT_20)), BUT_20, (0, 20))
    log = [(k, tag, value) for k, tag, value in entries() if k in HOLED or tag != "steam"]
    assert_rows(read(tmp_path, long(log=log)), HOLED, (0, 30))
    log = [(k, tag, value) for k, tag, value in entries() if k in HOLED or tag != "temp"]
    assert_rows(read(tmp_path, long(log=log)), unread=range(30, 50))


def test_a_log_of_exceptions_holds_its_values(tmp_path):
    """It stores each change, and the last value before it."""
    values = np.round(60 + np.random.default_rng(0).normal(0, 0.1, (600, 3)).cumsum(axis=0), 1)
    changes = np.pad(np.diff(values, axis=0) != 0, ((1, 1), (0, 0)), constant_values=True)
    log = [(k, TAGS[j], values[k, j]) for k, j in np.argwhere(changes[1:] | changes[:-1]).tolist()]
    recording = read(tmp_path, long(log=log)).recording
    np.testing.assert_array_equal(np.hstack([recording.controlled, recording.manipulated]), values[:, :2])


def test_a_held_value_does_not_cross_a_gap_unless_max_gap_allows(tmp_path):
    text = long(log=[entry for entry in entries(on_change=True) if entry[0] in HOLED])
    assert_rows(read(tmp_path, text), [*range(30), *range(60, 90)], (0, 30))
    assert len(read(tmp_path, text, history="max_gap = 60").recording) == 90


def test_separate_runs_stay_apart(tmp_path):
    first, second = (
        wide(time=lambda k: 2 * k, rows=range(45)),
        wide(time=lambda k: 2 * k - 90, rows=range(45, 90)),
    )
    assert_rows(read(tmp_path, first, second), starts=(0, 45))
    assert_rows(read(tmp_path, first + second), starts=(0, 45))
    offbeat = wide(time=lambda k: 2 * k - 89.99, rows=range(45, 90))
    assert_rows(read(tmp_path, first, offbeat), starts=(0, 45))


@pytest.mark.parametrize("layout", [wide, long])
@pytest.mark.parametrize(
    ("seconds", "doubled"), [(3, range(43, 46)), (7, range(41, 48)), (41, range(24, 65))]
)
def test_a_clock_that_was_set_back_never_shuffles_two_stretches_into_one(tmp_path, layout, seconds, doubled):
    history = read(tmp_path, layout(time=lambda k: iso(k - seconds / 2 * (k >= 45))))
    recording = history.recording
    assert recording.starts == (0, doubled.start) and "The clock was set back" in history.notes[0]
    # The later times lie between the periods, so the last entry is past the last row.
    np.testing.assert_array_equal(recording.controlled[:, 0], np.delete(VALUES[:-1, 0], doubled))


@pytest.mark.parametrize(
    "rows", [(*range(40), 41, 40), (*range(42), *range(30, 42)), (*range(20), *range(30, 42), *range(20, 30))]
)
def test_rows_that_came_late_or_twice_are_no_change_of_the_clock(tmp_path, rows):
    assert_rows(read(tmp_path, wide(rows=[*rows, *range(42, 90)])))


@pytest.mark.parametrize(
    ("delay", "ahead", "whose"), [(2, 0, "that part's"), (2, 1, "the next part's"), (0, 1, "the next part's")]
)
def test_the_results_show_whose_conditions_are_logged_just_after_one(tmp_path, delay, ahead, whose):
    steam, feed = np.random.default_rng(0).uniform(10, 90, (2, 41)).round(1)
    log = []
    for k in range(40):
        log += [(30 * k, "temp", steam[k] + feed[k] + k % 3)]
        log += [(30 * k + delay, "steam", steam[k + ahead]), (30 * k + 1.5 * delay, "feed", feed[k + ahead])]
    history = read(tmp_path, long(log=log), kind="static")
    np.testing.assert_array_equal(history.recording.manipulated[:, 0], steam[ahead:40])
    assert whose in history.notes[0]


def test_a_unit_in_full_width_brackets(tmp_path):
    assert_rows(read(tmp_path, wide("time,temp\uff08°C\uff09,steam,feed")))


def test_a_count_of_rows_shows_a_gap(tmp_path):
    assert_rows(read(tmp_path, wide("Sample,temp,steam,feed", str, rows=HOLED)), HOLED, (0, 30))


@pytest.mark.parametrize("late", [0, 0.2, 0.5])
def test_a_bad_entry_beside_a_good_one_costs_no_row(tmp_path, late):
    log = sorted([*entries(), (20 + late, "temp", "Bad")], key=lambda entry: entry[0])
    assert_rows(read(tmp_path, long(log=log)))


def test_parts_in_two_files_count_once(tmp_path):
    texts = [wide("temp,steam,feed", None, rows=rows) for rows in (range(50), range(30, 90))]
    assert_rows(read(tmp_path, *texts, kind="static"), starts=(0, 50))


def test_a_faster_log_is_sampled(tmp_path):
    assert_rows(read(tmp_path, wide(), period=6), range(0, 90, 3))


def test_interpolation(tmp_path):
    log = [entry for entry in entries() if entry[1] != "temp" or entry[0] in (0, 7, 40, 89)]
    knots = [0, 7, 40, 89]
    temp = read(tmp_path, long(log=log), temp="interpolate = true").recording.controlled[:, 0]
    np.testing.assert_allclose(temp, np.interp(range(90), knots, VALUES[knots, 0]))
    held = read(tmp_path, long(log=log)).recording.controlled[:, 0]
    np.testing.assert_array_equal(held, VALUES[knots, 0].repeat([7, 33, 49, 1]))


@pytest.mark.parametrize(("on", "off"), [("1", "0"), ("TRUE", "FALSE"), ("Running", "Stopped")])
def test_shutdowns(tmp_path, on, off):
    text = wide("time,pump,temp,steam,feed", lambda k: f"{iso(k)},{on if k in HOLED else off}")
    assert_rows(read(tmp_path, text, history='running = "pump"'), HOLED, (0, 30))
    log = sorted([*entries(True), (0, "Pump", on), (30, "Pump", off), (50, "Pump", on)], key=lambda e: e[0])
    assert_rows(read(tmp_path, long(log=log), history='running = "pump"'), HOLED, (0, 30))


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize("shown", [0, 1, 10])
def test_a_forecast_keeps_every_row(tmp_path, kind, shown):
    text = wide(time=lambda k: 2 * k)
    for row in range(shown, 90):
        text = with_cell(text, row, 1, "")
    recording = read(tmp_path, text, for_forecast=True, kind=kind).recording
    np.testing.assert_array_equal(
        recording.controlled[:, 0], np.where(np.arange(90) < shown, VALUES[:, 0], np.nan)
    )
    np.testing.assert_array_equal(recording.manipulated[:, 0], VALUES[:, 1])
    with pytest.raises(InputError, match="a forecast needs every row: 'steam' is not a number"):
        read(tmp_path, with_cell(text, 20, 2, "Bad"), for_forecast=True, kind=kind)


ONE_DAY = wide(time=lambda k: f"03/04/2026 10:{k // 30:02}:{2 * k % 60:02}")
REFUSED = {
    "is empty": "",
    "no table found": "time,temp,steam,feed\n",
    "has no row of names. In its table, write column = 2": wide("").lstrip(),
    "no column for 'temp'; the nearest is 'TT-temp1'": wide("time,TT-temp1,steam,feed"),
    "no column for 'feed'; the nearest is 'Feeder'": long().replace("feed", "Feeder"),
    'column = "temp #1" or column = "temp #2"': wide("time,temp,temp,steam,feed", lambda k: f"{iso(k)},1"),
    'date_order = "dmy" or date_order = "mdy"': ONE_DAY,
    'time_unit = "min" or time_unit = "s"': wide(time=lambda k: k / 30),
    'decimal = "." or decimal = ","': wide(number=lambda value: f'"{value:,.0f}"'),
    'good_quality = "1" or good_quality = "0"': long(
        "Tag,Time,Value,Quality", "{tag},{time},{value},0"
    ).replace(",0\n", ",1\n", 150),
    "the nearest is 'temp ..'": wide("time,temp,,steam,feed\n,SP,PV,,", lambda k: f"{iso(k)},60"),
    "line 92 heads the columns in another order": wide() + wide("time,steam,temp,feed"),
    "the nearest is 'steam A'": wide("time,temp,steam A,feed"),
    'time_unit = "rows" or time_unit = "s"': wide("Length,temp,steam,feed", lambda k: k / 2),
    "a row every 10 s, too few for period = 2": wide(time=lambda k: 10 * k),
    "'temp' heads no column of values": wide("Time,temp,steam,feed", lambda k: f"{k},{iso(k)}").replace(
        "\n", ",\n", 1
    ),
    "more cells than headings": wide(number=comma),
    "no readable time, like 'tick 0'": wide(time="tick {}".format),
    "12:59 to 01:00": wide(time=lambda k: f"{moment(k + 1800):%Y-%m-%d %I:%M:%S}"),
    "the nearest is 'Line2/temp'": wide("t_stamp,Line2/temp,steam,feed"),
    "no column for 'feed'; it has only 'temp', 'steam', 'time'": wide("time,temp,steam,"),
    "'steam' has different values": wide(time=lambda k: "1.74779E+12"),
    "only 30 of 90 rows can be used": wide(rows=range(30))
    + wide("", rows=range(30, 90), number="{}9e9".format),
    "'950 W' and '1.1 kW' share a column": wide().replace("936.7", "950 W").replace("1029.1", "1.1 kW"),
    "and '1.1 K' share a column": wide().replace("1029.1", "1.1 K"),
    "never closed": wide() + '"oops,1,2,3\n',
    "different values for the same time": wide() + wide(number=lambda value: str(value + 5)),
    "outside its range": wide(number=lambda value: str(value + 500)),
    "past the limit": long(log=[(k * 10**7, tag, value) for k, tag, value in entries(on_change=True)]),
    "not a text file|no table found": bytes(range(256)) * 8,
    "damaged or has a password .Unsupported": b"\xd0\xcf\x11\xe0" + bytes(100),
    "damaged or has a password .File is not a zip": b"PK\x03\x04" + bytes(100),
}


@pytest.mark.parametrize(("message", "text"), REFUSED.items(), ids=REFUSED)
def test_refusals_say_why(tmp_path, message, text):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_settings_settle_doubts(tmp_path):
    assert_rows(read(tmp_path, wide("Length,temp,steam,feed", lambda k: k / 2), history='time_unit = "rows"'))
    assert_rows(read(tmp_path, ONE_DAY, history='date_order = "dmy"'))
    assert_rows(read(tmp_path, wide(time=lambda k: k / 30), history='time_unit = "min"'))
    assert_rows(
        read(tmp_path, wide("x,temp,steam,feed", str), period=2, history='time_column = "x"'), range(0, 90, 2)
    )


def test_other_units_and_other_clocks_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"is in degF, but plant.toml says °C"):
        read(tmp_path, wide("time,temp (degF),steam,feed"), temp='unit = "°C"')
    with pytest.raises(InputError, match="timezone"):
        read(tmp_path, wide(), wide(time=lambda k: f"{iso(k)}Z"))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="past the limit of 1 GB"):
        read_history(plant(), [tmp_path / "big.csv"])


@given(st.text('1é ,;"\n'), st.sampled_from(",;"))
def test_cells_are_split_as_the_csv_module_does(text, separator):
    lines = io.StringIO(f"{text}\n\n")
    *rows, end = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    if end:
        with pytest.raises(UnclosedQuote):
            Grid(f"{text}\n", separator)
    else:
        grid = Grid(f"{text}\n", separator)
        for place in range(3):
            assert grid.column(place).texts() == ["".join(row[place : place + 1]) for row in rows]


@given(st.floats(1e-3, 1e15) | st.floats(-1e15, -1e-3), st.sampled_from(["", ".3f", ".18e", "+.25f"]))
def test_a_plain_number_is_read_to_its_last_bit(value, form):
    cell = format(value, form)
    for decimal in ".,":
        assert Packed.of([cell.replace(".", decimal)]).numbers(decimal) == float(cell)


@given(st.lists(st.text("019.eE+- ", max_size=7)))
def test_only_what_python_takes_for_a_number_is_plain(cells):
    for cell, value in zip(cells, Packed.of(cells).numbers("."), strict=True):
        try:
            expected = float(cell or "nan")
        except ValueError:
            expected = np.inf
        if not re.search(r"[eE][-+]?\d{3}", cell):  # such an exponent may be left to `numbers`
            assert value == pytest.approx(expected, rel=1e-15, abs=0, nan_ok=True)


@given(st.lists(st.text("12:;.,e ")))
def test_the_first_time_of_day_is_cut_out_of_each_stamp(stamps):
    packed = Packed.of(stamps)
    hours = packed.cut_times()[0]
    assert packed.texts() == [re.sub(r"\d+:[\d:;.,]*", "\n", stamp, count=1) for stamp in stamps]
    assert hours == pytest.approx([float([*re.findall(r"(\d+):", stamp), 0][0]) for stamp in stamps])


def test_blocks_join_up(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_HEAD", 600)
    monkeypatch.setattr(table, "_BLOCK", 200)
    text = with_cell(with_cell(with_cell(wide(), 3, 1, "Bad"), 70, 1, "Bad"), 80, 1, "") + "\n\n"
    history = read(tmp_path, text, kind="static")
    assert_rows(history, [k for k in range(90) if k not in (3, 70, 80)], (0, 3, 69, 78))
    assert {group.reason: group.first_places() for group in history.left_out} == {
        "'temp' has no value": "0.csv line 82",
        "'temp' is not a number": "0.csv line 5; 0.csv line 72",
    }
    assert_rows(read(tmp_path, long(log=entries(on_change=True))))
    assert_rows(read(tmp_path, wide("time,note,temp,steam,feed", lambda k: f'{iso(k)},"a\nb\nc"')))


@given(
    st.sampled_from([wide(), long(log=entries(on_change=True)), wide("t temp steam feed", str, " ")]),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 60), st.text('",;:\n\t .-/09eTZ\0', max_size=4)), max_size=6
    ),
    st.sampled_from(["static", "dynamic"]),
)
def test_damage_gives_good_rows_or_a_message(tmp_path_factory, text, edits, kind):
    for place, cut, insert in edits:
        at = int(place**3 * len(text))
        text = text[:at] + insert + text[at + cut :]
    try:
        recording = read(tmp_path_factory.getbasetemp(), text, kind=kind).recording
    except InputError:
        return
    assert not ((recording.controlled < -50) | (recording.controlled > 200)).any()
    assert np.isfinite(recording.manipulated).all()


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize("names", [("y", "u", "d"), ("=1+1", "-u, (x)", "Φ"), ("time", "101", "Value")])
def test_what_is_written_reads_back(tmp_path, kind, names):
    written = parse_plant(
        f'process = {{kind = "{kind}", period = 0.1}}\n'
        f'controlled."{names[0]}" = {{range = [0, 1], setpoint = 1}}\n'
        f'manipulated."{names[1]}" = {{range = [0, 1], safe = 0}}\n'
        f'disturbances."{names[2]}" = {{range = [0, 1]}}'
    )
    y, u, d, r = np.random.default_rng(0).random((4, 40, 1))
    write_recording(written, Recording(y, u, d, (0, 1, 17), r), tmp_path / "samples.csv")
    history = read_history(written, [tmp_path / "samples.csv"])
    back = history.recording
    assert [group.reason for group in history.left_out] == ["a gap: no tag has a number"]
    assert back.starts == (0, 1, 17)
    np.testing.assert_allclose(
        [back.controlled, back.manipulated, back.disturbances, back.setpoints], [y, u, d, r], 1e-14
    )
    assert ",=" not in "," + (tmp_path / "samples.csv").read_text("utf-8-sig")


def test_stored_samples_are_written_with_their_own_digits(tmp_path):
    stored = np.float32([[127.2]]).astype(float)
    write_recording(plant("static"), Recording(stored, stored / 7, stored), tmp_path / "samples.csv")
    assert (tmp_path / "samples.csv").read_text().split()[1] == f"127.2,{float(stored[0, 0]) / 7},127.2"


def test_one_upset_that_carries_a_reading_out_of_its_range_is_no_misreading(tmp_path):
    plant = parse_plant(
        'process = {kind = "dynamic", period = 1}\ncontrolled.y = {range = [0, 50], setpoint = 9}\n'
        "manipulated.u = {range = [0, 9], safe = 0}"
    )
    path = tmp_path / "upset.csv"
    path.write_text("time,y,u\n" + "".join(f"{k},{k / 2 + k % 3 / 10},{k % 7}\n" for k in range(400)))
    assert len(read_history(plant, [path]).recording) == 100
    path.write_text("time,y,u\n" + "".join(f"{k},{k % 200 + k % 3 / 10},{k % 7}\n" for k in range(800)))
    with pytest.raises(InputError, match="may be misread"):
        read_history(plant, [path])

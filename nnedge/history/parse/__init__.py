"""One file, turned into a trend for each tag in it. `trends.py` is the way in, and takes these steps:

1. `text.py` opens the file or the workbook as text.
2. `header.py` finds the headings and which of `dialects.py` fits; `table.py` and `cells.py` read the rows.
3. `layout.py` says what each column is for, with `time_columns.py` for those that tell the time.
4. `data_rows.py` drops the rows that hold no data.
5. `numbers.py`, `quality.py` and `clock.py`, with `dates.py`, give each cell its meaning.
"""

"""History files, turned into a recording: one row for each control period, or for each part.

`read.py` is the way in. It takes these steps, and then leaves out the rows with a bad value:

1. `parse/` reads each file into a trend for each tag.
2. `merging.py` joins the trends of several files.
3. `rows.py` puts the trends on common rows, with `alignment.py` for tags that have times of their own.

`starter.py` writes a plant.toml for a history, and `write.py` writes a history.
"""

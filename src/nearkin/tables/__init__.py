"""Files and data frames to typed columns, and back.

`sources` opens anything as `Cells`, by way of `text` and `grid` where there is a layout to find. `kinds` decides what
each column holds from all of its cells, with `numbers`, `dates` and `categories` reading them. `table` does that for a
training table, and `matching` reads new rows by a training table's columns.
"""

"""Files and data frames to typed columns, and back.

`sources` opens anything as `Cells`, with one reader for each format. A typed source's columns keep their types
(`declared`). Delimited text and sheets are a `grid`, in which `layout` finds the header and `tidying` the rows.

`kinds` decides what each column holds. `parser` reads text as numbers or dates, and `categories` as levels. `table`
does that for a training table, and `matching` reads new rows by a training table's columns.
"""

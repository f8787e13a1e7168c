"""Finding and reading users' tables, and parsing their values. Nothing here needs Spark.

The jobs take a table through these modules, in this order. Start with `table_files`.

- `table_files` turns a path into a list of files and a format. `table_formats` leaves out those that are not current.
  Each is an `input_files.InputFile`, which knows how it is packed, or holds the scan of a lake or database.
- `required_columns` lists the columns that the config needs, and checks that the files have them.
- `file_splits` cuts the files into pieces, and reads each with `csv_files`, `json_lines` or `parquet`. It is the one
  reader: a run calls `FilePiece.read`, and `guessing`, `column_lists` and the export call `FilePiece.read_all`.
  `csv_cuts` finds where a piece of CSV can safely begin.
- `raw_batches` gives the wanted columns of all three formats one form: Arrow batches of unparsed text.
- `values` parses that text into each field's type.

The Scorer gets Python objects instead of files. It calls `python_values`, which turns them into text with `cells` and
then parses the text with `values`. Each of the other modules handles one quirk of real data, such as `dates`.
"""

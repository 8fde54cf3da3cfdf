"""The formats of `probe`.

`text` turns a `ProbeResult` into blocks, for a terminal or Markdown, with the tables from `tables`. `json_format` turns
it into a document, which `--known` reads back, and `issues` writes the files of `--repro`.

What more than one format says of a failure, such as the command that repeats it, belongs in `failures`.
"""

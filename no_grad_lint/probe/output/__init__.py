"""The formats of `probe`.

A *run* is one attempt on one test class: the class as written, a *change* that excludes or checks one input, or a
*trial* of `--jacobian`. A *fault* is the failed runs of one op that have one cause.

`text` turns a `ProbeResult` into blocks, for a terminal or Markdown, with the tables from `tables`. `json_format` turns
it into a document, which `--known` reads back, and `issues` writes the files of `--repro`. `page` builds the HTML page
around the overview of `grid`. `notes` has what the text and the page say of all that is no fault.

What more than one format says of a failure, such as the command that repeats it, belongs in `failures`.
"""

"""Formats what `audit` found. These modules only word and arrange a result, and decide nothing about the tests.

`text` yields the blocks of the `text` and `markdown` formats. `page` puts the `lists` around the matrix of `grid` for
the `html` format, and `phrases` has what the two share.
`json_format` builds the JSON document, and `pruning` describes what `--fix` and `--diff` do.
"""

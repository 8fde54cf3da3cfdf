"""Formats what `audit` found. These modules only word and arrange a result, and decide nothing about the tests.

`text` yields the blocks of the `text` and `markdown` formats, with one method of `_Sections` for each section.
`json_format` builds the JSON document, and `pruning` describes what `--fix` and `--diff` do.
"""

"""Provides the parts from which every command builds its report.

A command describes its result as blocks (`blocks`), which `terminal` prints and `markdown` turns into a comment.
A page is made of `page_parts` instead: `html` fills in a command's template, which extends `page.html` and uses the
macros of `parts.html`, and `origin` says which commit it is of. The
formats for programs (`json_format`, `github`, `diff`) are built as strings. File names and source text come from
users, so every format keeps them from acting on whatever displays the report (`safety`), and they go into
sentences through `model.code_spans`.

To add a kind of block, define it in `blocks` and render it in `terminal` and `markdown`. Wording that
belongs to one command goes in that command's `output` package.
"""

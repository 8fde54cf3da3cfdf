"""The formats of `check`, and the texts of `--fix` and `explain`.

Each format is a module that turns a `CheckResult` into blocks, a document or lines. The sentences that several formats
share are in `phrases`, `summary` and `advice`. `review`, `audit` and `probe` reuse parts of these.

To add a format, write its module, choose it in `formats`, and name it in `FINDING_FORMATS` in `cli/options.py`.
`review` offers the same names, so it needs the format too.
"""

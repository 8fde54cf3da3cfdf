"""Decides from text alone what is worth parsing and evaluating.

A *check* is a call such as `check_grad`, and a *set* is its `no_grad_set` argument.

Triage works at two levels. The parent process chooses files: `scan.py` searches one file's bytes for the `signs.py`,
with the help of `calls.py` and `imports.py`; `graph.py` passes them on along the imports; and `files.py` gives the
answers. A worker then chooses among the tests of a module that it has evaluated: `suites.py` does that, with
`reach.py` to follow the words in each test.

The signs of an op test define what the analyzer looks at. Where there is one, triage may change how long a run takes,
but never a finding. So when the analyzer learns a new way in which a set can reach a check, `calls.py` has to learn to
see a sign of it.
"""

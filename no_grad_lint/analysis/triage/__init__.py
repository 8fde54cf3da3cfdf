"""Decides from text alone what is worth parsing and evaluating. When in doubt, it says yes.

A *check* is a call such as `check_grad`, and a *set* is its `no_grad_set` argument.

Triage works at two levels. The parent process chooses files: `scan.py` searches one file's bytes, with the help of
`calls.py` and `imports.py`, and `files.py` follows its imports. A worker then chooses among the tests of a module that
it has evaluated: `suites.py` does that, with `reach.py` to follow the words in each test.

Triage may change how long a run takes, but never a finding. So when the analyzer learns a new way in which a set can
reach a check, `calls.py` has to learn to see a sign of it.
"""

"""Finds and reads source files, and resolves their imports. Nothing here parses Python.

All access to files goes through a `FileSystem` (`files.py`), so that a commit, standard input or a trial fix can stand
in for the disk, and so that the cache learns what a run depends on. Code that needs a new kind of question answered
about the disk adds a method there.

`walk.py` lists a folder's Python files as git would, and `imports.py` finds the file that an import names. `lexing.py`,
`split.py` and `skeleton.py` cut source text up, so that the parser has to see as little of it as possible.
"""

"""Reads what a project has decided: its config, its whitelists, who may approve them, and which tests CMake runs.

`policy` is the way in. `Policies` finds the `Policy` of a folder, which is all that a rule knows besides the facts.
Most other modules read one kind of file, and none executes any. They read through a `FileSystem`, so the
same code serves for the disk and, by way of `trees.GitTree`, for a commit.

To add a setting, give `config.Config` a field and `config.KEYS` a key. To read a new kind of file, write a module for
it and offer the result as a cached property of `Policy`.
"""

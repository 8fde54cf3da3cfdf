"""Evaluates a `CMakeLists.txt` far enough to tell which tests and folders it takes in, and in which builds.

All builds are evaluated at once (`builds`): each command runs with the set of builds that reach it, and each item of a
list remembers the builds in which it is there. `file` runs the commands, `variables` those that compute lists, and
`conditions` decides an `if`. `folder` holds what lies beside the file, and `tests` what is registered of it.

A command that is not modelled makes the lists that it touches unknown. Their tests then run in some builds only, so
that neither "it runs" nor "it does not" is claimed. The tests compare the model with real CMake.
"""

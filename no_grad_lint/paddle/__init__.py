"""Holds what the linter knows about Paddle without importing it.

`harness` has tables that describe `OpTest` and the modules around it. `op_definitions` reads Paddle's YAML op
definitions to tell which inputs have a gradient, and `op_names` translates between an op's names. `kernels` finds the
kernels that C++ source registers, with the help of `cpp`, and `families` tells which tests are written for them.

When the harness gains a check method or an option, add it to the table in `harness`. A method that no table lists is
evaluated from the harness's source, like any other code.
"""

"""Combines the facts of all files with the project's policy, to answer the questions that every command asks.

The unit is a `Use`: one test class making one gradient check. `Evidence` holds the uses of a run and indexes them by
call, by op and by folder (`uses`). A check *counts* unless an *obstacle*, such as a skip, keeps it from testing the
kernel. A *set* is a `no_grad_set` argument, and a *backend* is a folder of tests. The other modules each answer one
question:

- `strength`: how much is a check worth?
- `elsewhere`: does another check cover an input that this one excludes?
- `matrix`: which inputs of each op does each backend check?
- `kernels`: which checks reach a gradient kernel?
- `entries`: what do the tests say about a whitelist entry?
- `spelling`: what did the author of `set("Filter")` mean?

`findings` builds a rule's finding from uses. When two commands need the same answer, add one function here and call it
from both, so that they cannot disagree.
"""

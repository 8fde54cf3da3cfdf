"""Combines the facts of all files with the project's policy, to answer the questions that every command asks.

A `Check` is one test comparing gradients, in whatever way (`checks`). It *counts* unless an *obstacle*, such as a skip,
keeps it from testing the kernel. `strength` says what a check is worth, and whether one is weaker than another.
`coverage` says how an input is checked by some tests, such as those of a *backend*, which is a folder. `Evidence` gives
that coverage for a run, and indexes the calls that pass a *set*, which is a `no_grad_set` argument (`uses`).

The other modules only ask those:

- `matrix`: which inputs of each op does each backend check?
- `kernels`: which checks reach a gradient kernel?
- `entries`: what do the tests say about a whitelist entry?
- `spelling`: what did the author of `set("Filter")` mean?

`findings` builds a rule's finding from uses.
"""

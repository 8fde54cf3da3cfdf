"""Turns a test file into facts.

A *check* is a call such as `check_grad`, and a *set* is its `no_grad_set` argument. A *thorough* analysis also collects
the facts that no rule needs, such as the checks that pass no set.

`file.analyze` evaluates the module, and `suites` runs its tests. Meanwhile the `Observer` hands each event of the
evaluation to a log: `checks` records the calls that reach the harness, `doubts` those that could not be followed, and
`function_checks` those to `gradient_checker` and `assert_gradients`, and `by_hand` the gradients that a test compares
for itself. Facts that hold whether or not the code runs, such
as `opt_outs` and `whitelist_edits`, are read off the lowered code with `syntax.nodes_of`.

Every call that might pass a `no_grad_set` must end up as a check, as a doubt, or as dead code (see `claims`). Where
a base is not evaluated, `recognition` tells whether its class is an op test, and `missing_bases` reports it if so.

To collect a new fact, add a field to `FileFacts`, write a module that finds it, and call that from `file`. If it needs
the values of the running program, have the `Observer` feed it.
"""

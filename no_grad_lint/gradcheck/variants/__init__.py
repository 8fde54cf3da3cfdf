"""Derives other calls from one that works, each by one named change.

A *kind* is a small function that yields the *variants* of a sample, and knows no op by name. `table` lists the kinds,
and `shapes`, `values`, `attributes`, `options`, `sparsity` and `execution` hold them. `declarations` reads the values
that an option takes, and `probabilities` keeps those summing to 1.

A forward accepts some calls that are not valid, and what its backward does with those proves nothing. So a variant
counts only if its outputs are finite, do not depend on stray memory, and pass the kind's own test of validity: a
broadcast operand, say, must give what the tiled one gives. Any other variant is *refused*. `conventions`
excuses the failures that are by design.

To add a kind, write its function and add it to `table.KINDS`.
"""

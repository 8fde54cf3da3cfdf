"""The `audit` command shows which gradients the tests really check, and which whitelist entries can go.

`run.audit` analyzes the op tests in some paths, whether or not they pass a set, and returns an `AuditResult`. Its parts
are worked out from the same `Evidence`:

- `evidence.matrix`: for each op, whether each input is checked on each backend, which is a folder of tests;
- `kernels`: the gradient kernels that no test checks;
- `calls`: the values at each call to a check;
- `weak_checks`: the checks that never run or have a loose tolerance;
- `entries`: the status of each whitelist entry, where `gaps` tells whether the paths left out tests that may use it.

`pruning` plans `audit --fix` from a result, and `output` formats both. To add a part, give `AuditResult` a field, fill
it in `audit`, filter it in `_only_ops`, and show it in `output/text.py` and `output/json_format.py`.
"""

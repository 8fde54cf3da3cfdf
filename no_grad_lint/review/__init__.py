"""The `review` command reports what a change does to gradient checking, and whether it has the approval it needs.

A `Change` has three `Side`s: the head, the merge base, and the tip of the base branch. The head is compared with the
merge base, but the config and the code owners come from the tip (`governance`), so a change cannot approve itself.

`run.review` makes five comparisons: `findings`, `whitelist_changes`, `other_whitelists`, `coverage` and `kernels`.
`approval_requests` picks out the differences that need approval, and `approval` checks those against the pull
request's `reviews`. `since` serves `check --since`, which needs only the first two comparisons, and `changed_ops`
serves `probe --since`.

New whitelist entries and silenced NG008 errors always need approval. Lost coverage and new entries in the other
whitelists need it only if their *gate* is turned on, by `--gate` or by the config.

To report a new kind of difference, compute it in `run.review`, add it to `ReviewResult` and render it in `output`.
If it needs approval, yield an `ApprovalRequest` for it from `approval_requests`.
"""

"""Works out which parts of a change need approval, and whose."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.findings import Finding
from no_grad_lint.project.owners import Approvers, find_approvers
from no_grad_lint.review.approval import ApprovalRequest
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.compare import compare_coverage
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.findings import findings_of, fingerprint_silenced
from no_grad_lint.review.matching import Fingerprint
from no_grad_lint.review.other_whitelists import OtherWhitelistChange
from no_grad_lint.review.whitelist_changes import WhitelistChange
from no_grad_lint.review.whitelist_pairs import WhitelistPair, merge_whitelists
from no_grad_lint.source.files import relative


def for_whitelist_changes(entry_changes: Iterable[WhitelistChange]) -> Iterator[ApprovalRequest]:
    """Yield a request for each op that is new on a whitelist or moves to its permanent list."""
    for entry in entry_changes:
        if entry.needs_approval:
            yield ApprovalRequest(entry, code_span(entry.op_type), entry.pair.approvers, entry.is_part_of)


def for_other_whitelists(change: Change, edits: Iterable[OtherWhitelistChange]) -> Iterator[ApprovalRequest]:
    """Yield a request for each edit that may loosen another whitelist."""
    for edit in edits:
        if not edit.may_loosen:
            continue
        if edit.list_name:
            label = f"{code_span(edit.entry or '')} on {edit.list_name}"
        else:
            label = f"the change to {os.path.basename(edit.span.path)}"
        approvers = _approvers_of_other_whitelist(change, edit)
        yield ApprovalRequest(edit, label, approvers, partial(edit.is_part_of, current=change))


def _approvers_of_other_whitelist(change: Change, edit: OtherWhitelistChange) -> Approvers:
    """Return the file's code owners or, if none of them is a person, the config's approvers.

    The number of approvals required is capped at the number of owners.
    """
    config = edit.pair.config
    if not edit.owners.people and config.approvers:
        return find_approvers(config, None, None, change.tip.files)
    required = min(config.required_approvals, len(edit.owners.people))
    return replace(edit.owners, required=max(1, required))


def for_losses(change: Change, losses: Iterable[Loss], pairs: Sequence[WhitelistPair]) -> Iterator[ApprovalRequest]:
    """Yield a request for each loss of coverage, to the approvers of each test that it concerns."""

    @cache
    def parts_lost_by(earlier: Change) -> set[Hashable]:
        """Return the `Loss.parts` of all the losses in an earlier version of the change."""
        merge_whitelists(earlier)  # This sets the whitelists by which its sides are judged.
        return {part for loss in compare_coverage(earlier).losses for part in loss.parts}

    def is_part_of(loss: Loss, earlier: Change) -> bool:
        """Tell whether an earlier version of the change already had all of this loss."""
        return earlier.is_same_as(change) or loss.parts <= parts_lost_by(earlier)

    for loss in losses:
        label = f"the lost coverage of {code_span(loss.op_type)}" if loss.op_type else "the other lost coverage"
        paths = {test.file for test in loss.affected} or {loss.span.path}
        tests = sorted(map(change.base.name, paths))
        for approvers in dict.fromkeys(_approvers_on_base(change, test, pairs) for test in tests):
            yield ApprovalRequest(loss, label, approvers, partial(is_part_of, loss))


def for_silenced(
    change: Change, findings: Iterable[Finding], pairs: Sequence[WhitelistPair]
) -> Iterator[ApprovalRequest]:
    """Yield a request for each newly silenced finding, to the approvers of its test's whitelist."""

    @cache
    def silenced_by(earlier: Change) -> set[Fingerprint]:
        """Return the fingerprints of the errors that an earlier version of the change silenced."""
        silenced = findings_of(earlier, merge_whitelists(earlier)).silenced
        return {fingerprint_silenced(earlier.head, finding) for finding in silenced}

    def is_part_of(finding: Finding, earlier: Change) -> bool:
        """Tell whether an earlier version of the change already silenced this finding."""
        return earlier.is_same_as(change) or fingerprint_silenced(change.head, finding) in silenced_by(earlier)

    for finding in findings:
        approvers = _approvers_on_head(change, change.head.name(finding.linted_file), pairs)
        label = f"the comment that silences NG008 at {relative(finding.span.path)}:{finding.span.line}"
        yield ApprovalRequest(finding, label, approvers, partial(is_part_of, finding))


def _approvers_on_head(change: Change, test: str, pairs: Sequence[WhitelistPair]) -> Approvers:
    """Return the approvers of the whitelist that governs a test after the change, or else before it."""
    whitelist = change.head.whitelist(posixpath.dirname(test), test)
    for pair in pairs:
        if pair.after.path == whitelist.path:
            return pair.approvers
    return _approvers_on_base(change, test, pairs)


def _approvers_on_base(change: Change, test: str, pairs: Sequence[WhitelistPair]) -> Approvers:
    """Return the approvers of the whitelist that governs a test before the change."""
    folder = posixpath.dirname(test)
    whitelist = change.base.whitelist(folder, test)
    for pair in pairs:
        if pair.before.path == whitelist.path:
            return pair.approvers
    path = None if whitelist.is_bundled else whitelist.path
    return change.governance.approvers(folder, path)

"""Works out what in a change needs approval, and whose."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from no_grad_lint.model.findings import Finding
from no_grad_lint.project.owners import Approvers, find_approvers
from no_grad_lint.review.approval import ApprovalRequest
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage import Loss, coverage_of
from no_grad_lint.review.findings import findings_of, identify_silenced
from no_grad_lint.review.matching import Fingerprint
from no_grad_lint.review.other_whitelists import OtherChange
from no_grad_lint.review.whitelist_changes import WhitelistChange, WhitelistPair, merge_whitelists
from no_grad_lint.source.files import relative


def for_entries(changes: Iterable[WhitelistChange]) -> Iterator[ApprovalRequest]:
    for each in changes:
        if each.needs_approval:
            yield ApprovalRequest(each, f"`{each.op_type}`", each.pair.approvers, each.was_held)


def for_other_entries(change: Change, changes: Iterable[OtherChange]) -> Iterator[ApprovalRequest]:
    for each in changes:
        if each.may_loosen:
            name = os.path.basename(each.span.path)
            label = f"`{each.entry}` on {each.list_name}" if each.list_name else f"the change to {name}"
            yield ApprovalRequest(each, label, _deciders(change, each), partial(each.was_held, now=change))


def _deciders(change: Change, other: OtherChange) -> Approvers:
    """The file's owners, as many as are required or as it has. The config's approvers step in if it has no person."""
    config, owners = other.pair.config, other.owners
    if not owners.people and config.approvers:
        return find_approvers(config, None, None, change.tip.files)
    return replace(owners, required=max(1, min(config.required_approvals, len(owners.people))))


def for_losses(change: Change, losses: Iterable[Loss], pairs: Sequence[WhitelistPair]) -> Iterator[ApprovalRequest]:
    @cache
    def lost_as_of(then: Change) -> set[Hashable]:
        merge_whitelists(then)
        return {part for loss in coverage_of(then).losses for part in loss.parts}

    def was_held(loss: Loss, then: Change) -> bool:
        return then.is_same_as(change) or loss.parts <= lost_as_of(then)

    for loss in losses:
        label = f"the lost coverage of `{loss.op_type}`" if loss.op_type else "the other lost coverage"
        tests = sorted(map(change.base.name, {each.file for each in loss.claims} or {loss.span.path}))
        for approvers in dict.fromkeys(_approvers_at(change, test, pairs) for test in tests):
            yield ApprovalRequest(loss, label, approvers, partial(was_held, loss))


def for_silenced(
    change: Change, findings: Iterable[Finding], pairs: Sequence[WhitelistPair]
) -> Iterator[ApprovalRequest]:
    @cache
    def silenced_as_of(then: Change) -> set[Fingerprint]:
        return {identify_silenced(then.head, each) for each in findings_of(then, merge_whitelists(then)).silenced}

    def was_held(finding: Finding, then: Change) -> bool:
        return then.is_same_as(change) or identify_silenced(change.head, finding) in silenced_as_of(then)

    for finding in findings:
        test = change.head.name(finding.linted_file)
        whitelist = change.head.whitelist(posixpath.dirname(test), test)
        approvers = next((pair.approvers for pair in pairs if pair.after.path == whitelist.path), None)
        label = f"the comment that silences NG008 at {relative(finding.span.path)}:{finding.span.line}"
        yield ApprovalRequest(
            finding, label, approvers or _approvers_at(change, test, pairs), partial(was_held, finding)
        )


def _approvers_at(change: Change, test: str, pairs: Sequence[WhitelistPair]) -> Approvers:
    folder = posixpath.dirname(test)
    whitelist = change.base.whitelist(folder, test)
    known = next((pair.approvers for pair in pairs if pair.before.path == whitelist.path), None)
    return known or change.rules.approvers(folder, None if whitelist.is_bundled else whitelist.path)

"""Reviews a change: its findings, its whitelist entries, the coverage that it loses, and their approval."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.check.result import CheckResult
from no_grad_lint.evidence.entries import entry_evidence
from no_grad_lint.evidence.gaps import gaps_in
from no_grad_lint.evidence.matrix import build_matrices
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.config import GATES, TABLE
from no_grad_lint.project.owners import CODEOWNERS_PATHS, find_approvers
from no_grad_lint.project.policy import Options
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.review import approval_requests
from no_grad_lint.review.approval import Approval, decide_approval
from no_grad_lint.review.change import PYPROJECT, Change
from no_grad_lint.review.coverage.compare import compare_coverage
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.findings import findings_of
from no_grad_lint.review.gradient_rules import RuleChange, rule_changes
from no_grad_lint.review.kernels import KernelChange, SharedCodeChange, kernel_changes
from no_grad_lint.review.other_whitelists import OtherWhitelistChange, other_whitelist_changes
from no_grad_lint.review.reviews import PullRequestReviews
from no_grad_lint.review.sides import Side
from no_grad_lint.review.whitelist_changes import WhitelistChange
from no_grad_lint.review.whitelist_pairs import WhitelistPair, merge_whitelists


@dataclass(frozen=True)
class ReviewResult:
    """Everything that `review` reports. The changes to whitelists and the losses have the riskiest first."""

    merge_base: str
    files_changed: int
    check: CheckResult  # with only the findings, and the exempt uses, that the change brings
    fixed_count: int
    whitelist_changes: list[WhitelistChange]
    other_whitelist_changes: list[OtherWhitelistChange]
    losses: list[Loss]
    kernel_changes: list[KernelChange]
    shared_code_changes: list[SharedCodeChange]
    rule_changes: list[RuleChange]
    silenced: list[Finding]  # the NG008 errors that a comment newly silences
    gates: list[str]  # those that are on
    approval: Approval
    notes: list[str]
    has_definitions: bool  # of ops, which tell the inputs that have a gradient
    absent_paddle: str | None  # the submodule that would bring them, if it is not checked out

    @property
    def refused(self) -> list[WhitelistChange]:
        """Return the entries that the change puts on a closed list, which no approval allows."""
        return [entry for entry in self.whitelist_changes if entry.is_refused]

    @property
    def ungated(self) -> list[str]:
        """Return the gates that are off, and that would make the change wait for approval if they were on."""
        would_stop = {
            "coverage": bool(self.losses),
            "whitelists": any(edit.may_loosen for edit in self.other_whitelist_changes),
        }
        return [gate for gate in GATES if would_stop[gate] and gate not in self.gates]

    @property
    def failed(self) -> bool:
        return self.check.failed or self.approval.is_missing or bool(self.refused)


def review(
    base: str,
    head: str | None = None,
    paths: Sequence[str] = (),
    reviews: PullRequestReviews | None = None,
    options: Options | None = None,
    progress: Progress = no_progress,
    gates: Collection[str] = (),
) -> ReviewResult:
    """Compare `head`, or the working tree, with its merge base with `base`. May raise `LintError`.

    `gates` are turned on in addition to those that the base's config turns on.
    """
    change = Change.between(base, head, paths, options, progress)
    pairs = merge_whitelists(change)
    # Coverage comes first, because its facts are the more thorough and then serve for the findings too.
    coverage = compare_coverage(change)
    findings = findings_of(change, pairs)
    other_changes = other_whitelist_changes(change, pairs)
    entry_changes = sorted(_with_evidence(change, findings.whitelist_changes), key=lambda entry: entry.risk_order)
    kernels, shared_code = kernel_changes(change)

    enabled_gates = _enabled_gates(change, pairs, gates)
    requests = list(approval_requests.for_whitelist_changes(entry_changes))
    requests += approval_requests.for_silenced(change, findings.silenced, pairs)
    if "whitelists" in enabled_gates:
        requests += approval_requests.for_other_whitelists(change, other_changes)
    if "coverage" in enabled_gates:
        requests += approval_requests.for_losses(change, coverage.losses, pairs)
    approval = decide_approval(change, reviews, requests, default_approvers=[pair.approvers for pair in pairs])

    return ReviewResult(
        merge_base=findings.merge_base,
        files_changed=findings.files_changed,
        check=findings.check,
        fixed_count=findings.fixed_count,
        whitelist_changes=entry_changes,
        other_whitelist_changes=other_changes,
        losses=coverage.losses,
        kernel_changes=kernels,
        shared_code_changes=shared_code,
        rule_changes=rule_changes(change),
        silenced=findings.silenced,
        gates=enabled_gates,
        approval=approval,
        notes=[*findings.notes, *_whitelist_notes(change, pairs), *_governance_notes(change), *coverage.notes],
        has_definitions=any(change.head.policy(folder).definitions for folder in _changed_folders(change)),
        absent_paddle=change.head.policy("").absent_paddle,
    )


def _changed_folders(change: Change) -> set[str]:
    """Return the top of the repository, and each folder in which a file changes."""
    return {"", *map(posixpath.dirname, change.changed)}


def _enabled_gates(change: Change, pairs: list[WhitelistPair], requested: Collection[str]) -> list[str]:
    """Return the gates that the command line turns on, or any config of the base that bears on the change."""
    folders = _changed_folders(change) | {pair.folder for pair in pairs}
    enabled = set(requested)
    for folder in folders:
        enabled.update(change.governance.config(folder).gate)
    for pair in pairs:
        enabled.update(pair.config.gate)
    return [gate for gate in GATES if gate in enabled]


def _with_evidence(change: Change, entry_changes: list[WhitelistChange]) -> Iterator[WhitelistChange]:
    """Yield each change to an entry with the evidence of how the tests use that entry."""
    if not entry_changes:
        return
    after = _repository_evidence(change.head, {entry.op_type for entry in entry_changes})
    removed_ops = {entry.op_type for entry in entry_changes if entry.kind == "removed"}
    before = _repository_evidence(change.base, removed_ops) if removed_ops else after
    for entry in entry_changes:
        former_evidence = None
        if entry.kind == "removed" and not entry_evidence(after, entry.op_type).calls:
            former_evidence = entry_evidence(before, entry.op_type, entry.pair.before.path)
        evidence = entry_evidence(after, entry.op_type, entry.pair.after.path)
        yield replace(entry, evidence=evidence, former_evidence=former_evidence)


def _repository_evidence(side: Side, op_types: set[str]) -> Evidence:
    """Return every set in the repository, and every check of these ops, to tell what is checked elsewhere."""
    checks = side.evidence(side.tests_mentioning(op_types), Interest.CHECKS)
    checks = side.with_gaps_filled(gaps_in(build_matrices(checks, op_types)), checks)
    return side.evidence(side.tests, Interest.SETS).including(checks)


def _whitelist_notes(change: Change, pairs: list[WhitelistPair]) -> Iterator[str]:
    """Yield a note for each whitelist that gives way to another, or whose changes nobody can approve."""
    head = change.head
    for pair in pairs:
        before = _describe_whitelist(pair.before, head)
        after = _describe_whitelist(pair.after, head)
        if before != after:
            yield f"The whitelist in effect for {pair.folder or '.'} changes from {before} to {after}."
            approvers = find_approvers(head.policy("").config, pair.after.path, change.repository.top, head.files)
            if not (pair.after.is_bundled or approvers.source):
                yield f"No CODEOWNERS line covers {after}, so nobody could approve a later change to it."
        elif pair.before.lists != pair.after.lists and not pair.approvers.source:
            yield f"No CODEOWNERS line covers {after}, and the config names no approvers."


def _describe_whitelist(whitelist: Whitelist, side: Side) -> str:
    if whitelist.is_placeholder:
        return "none"
    if whitelist.is_bundled:
        return "the bundled one"
    return side.name(whitelist.path)


def _governance_notes(change: Change) -> Iterator[str]:
    """Yield a note for each edit to CODEOWNERS or to the config, which has no effect here."""
    for name in sorted(change.changed):
        if name in CODEOWNERS_PATHS or _edits_config(change, name):
            yield f"This change edits {name}. The base's approvers and rules decide this review."


def _edits_config(change: Change, name: str) -> bool:
    """Tell whether a file is a `pyproject.toml` that differs anywhere after its first mention of this tool."""
    if posixpath.basename(name) != PYPROJECT:
        return False
    _, _, old = (change.base.read(name) or b"").partition(TABLE.encode())
    _, _, new = (change.head.read(name) or b"").partition(TABLE.encode())
    return old != new

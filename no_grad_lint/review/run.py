"""Reviews a change: its findings, its whitelist entries, the coverage that it loses, and their approval."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.check.result import CheckResult
from no_grad_lint.evidence.entries import entry_evidence
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.config import GATES, TABLE
from no_grad_lint.project.owners import LOCATIONS, find_approvers
from no_grad_lint.project.policy import Options
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.review import requests
from no_grad_lint.review.approval import Approval, Gatekeeper
from no_grad_lint.review.change import MANIFEST, Change
from no_grad_lint.review.coverage import Loss, coverage_of
from no_grad_lint.review.findings import findings_of
from no_grad_lint.review.other_whitelists import OtherChange, other_changes
from no_grad_lint.review.reviews import Reviews
from no_grad_lint.review.sides import Side
from no_grad_lint.review.whitelist_changes import WhitelistChange, WhitelistPair, merge_whitelists


@dataclass(frozen=True)
class ReviewResult:
    merge_base: str
    files_changed: int
    check: CheckResult  # with only the findings, and the exempt uses, that the change brings
    fixed: int
    whitelist_changes: list[WhitelistChange]  # these three have the riskiest first
    other_changes: list[OtherChange]
    losses: list[Loss]
    silenced: list[Finding]  # the NG008 errors that a comment newly silences
    gates: list[str]
    approval: Approval
    notes: list[str]

    @property
    def refused(self) -> list[WhitelistChange]:
        return [each for each in self.whitelist_changes if each.is_refused]

    @property
    def ungated(self) -> list[str]:
        """The gates that are off, and at which the change would have to wait."""
        wanted = {"coverage": bool(self.losses), "whitelists": any(each.may_loosen for each in self.other_changes)}
        return [gate for gate in GATES if wanted[gate] and gate not in self.gates]

    @property
    def failed(self) -> bool:
        return self.check.failed or self.approval.is_missing or bool(self.refused)


def review(
    base: str,
    head: str | None = None,
    paths: Sequence[str] = (),
    reviews: Reviews | None = None,
    options: Options | None = None,
    progress: Progress = no_progress,
    gates: Collection[str] = (),
) -> ReviewResult:
    """Compare `head`, or the working tree, with its merge base with `base`. May raise `LintError`.

    `gates` come on top of those in the base's config.
    """
    change = Change.between(base, head, paths, options, progress)
    pairs = merge_whitelists(change)
    coverage = coverage_of(change)  # first, as its facts are thorough, and then serve for the findings too
    found, others = findings_of(change, pairs), other_changes(change, pairs)
    entries = sorted(_with_evidence(change, found.whitelist_changes), key=lambda each: each.risk)
    folders = {"", *map(posixpath.dirname, change.changed), *(pair.folder for pair in pairs)}
    configs = [*map(change.rules.config, folders), *(pair.config for pair in pairs)]
    in_force = [gate for gate in GATES if gate in gates or any(gate in config.gate for config in configs)]
    wanted = [
        *requests.for_entries(entries),
        *requests.for_silenced(change, found.silenced, pairs),
        *requests.for_other_entries(change, others if "whitelists" in in_force else ()),
        *requests.for_losses(change, coverage.losses if "coverage" in in_force else (), pairs),
    ]
    return ReviewResult(
        merge_base=found.merge_base,
        files_changed=found.files_changed,
        check=found.check,
        fixed=found.fixed,
        whitelist_changes=entries,
        other_changes=others,
        losses=coverage.losses,
        silenced=found.silenced,
        gates=in_force,
        approval=Gatekeeper(change, reviews).decide(wanted, (pair.approvers for pair in pairs)),
        notes=[*found.notes, *_whitelist_notes(change, pairs), *_settings_notes(change), *coverage.notes],
    )


def _with_evidence(change: Change, changes: list[WhitelistChange]) -> Iterator[WhitelistChange]:
    if not changes:
        return
    now = _all_sets(change.head, {each.op_type for each in changes})
    removed = {each.op_type for each in changes if each.change == "removed"}
    then = _all_sets(change.base, removed) if removed else now
    for each in changes:
        has_lost_its_uses = each.change == "removed" and not entry_evidence(now, each.op_type).calls
        former = entry_evidence(then, each.op_type, each.pair.before.path) if has_lost_its_uses else None
        yield replace(each, evidence=entry_evidence(now, each.op_type, each.pair.after.path), former_evidence=former)


def _all_sets(side: Side, ops: set[str]) -> Evidence:
    """Every set in the repository, and every check of these ops, to tell what is checked elsewhere."""
    thorough, rest = side.survey(side.mentioning(ops), Interest.CHECKS), side.survey(side.tests, Interest.SETS)
    policies = rest.found.files | thorough.found.files
    return Evidence(rest.facts | thorough.facts, policies.__getitem__)


def _whitelist_notes(change: Change, pairs: list[WhitelistPair]) -> Iterator[str]:
    head = change.head
    for pair in pairs:
        before, after = (_name_of(each, head) for each in (pair.before, pair.after))
        if before != after:
            yield f"The whitelist in effect for {pair.folder or '.'} changes from {before} to {after}."
            future = find_approvers(head.policy("").config, pair.after.path, change.repository.top, head.files)
            if not (pair.after.is_bundled or future.source):
                yield f"No CODEOWNERS line covers {after}, so nobody could approve a later change to it."
        elif pair.before.lists != pair.after.lists and not pair.approvers.source:
            yield f"No CODEOWNERS line covers {after}, and the config names no approvers."


def _name_of(whitelist: Whitelist, side: Side) -> str:
    if whitelist.is_placeholder:
        return "none"
    return "the bundled one" if whitelist.is_bundled else side.name(whitelist.path)


def _settings_notes(change: Change) -> Iterator[str]:
    for name in sorted(change.changed):
        tables = {(side.read(name) or b"").partition(TABLE.encode())[2] for side in (change.base, change.head)}
        if name in LOCATIONS or (posixpath.basename(name) == MANIFEST and len(tables) > 1):
            yield f"This change edits {name}. The base's approvers and rules decide this review."

"""Works out the findings that a change brings. This is all that `check --since` needs, so it computes no coverage."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.check import build_result, evidence_with_neighbours
from no_grad_lint.check.result import CheckResult, ExemptUse
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.paddle import op_definitions
from no_grad_lint.paddle.kernels import COMPILED_SUFFIXES, is_kernel_folder
from no_grad_lint.project.policy import Options
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.review.change import Change
from no_grad_lint.review.definitions import redefined_ops
from no_grad_lint.review.matching import Fingerprint, added_and_removed, fingerprint
from no_grad_lint.review.sides import Side
from no_grad_lint.review.whitelist_changes import WhitelistChange, whitelist_changes
from no_grad_lint.review.whitelist_pairs import WhitelistPair, merge_whitelists
from no_grad_lint.rules import not_none, unreadable_file, unresolved, verdicts
from no_grad_lint.source.files import digest, is_within

_OP_TYPE = re.compile(rb"""\bop_type\W+(\w+)["']""")

# The extent of an NG001 violation is the set of inputs that it excludes. These are keyed by side, call and op.
_ViolationExtents = dict[tuple[Side, Span, str | None], frozenset[str]]


@dataclass(frozen=True)
class NewFindings:
    """The findings and the whitelist entries that a change brings."""

    check: CheckResult  # with only the findings, and the exempt uses, that the change brings
    old_count: int  # the number of findings in the files judged that the base has too
    fixed_count: int
    merge_base: str
    files_changed: int
    whitelist_changes: list[WhitelistChange]
    silenced: list[Finding]  # the NG008 errors that a comment newly silences, which needs approval
    notes: list[str]


def new_findings(
    base: str,
    head: str | None = None,
    paths: Sequence[str] = (),
    options: Options | None = None,
    progress: Progress = no_progress,
    *,
    untracked: bool = True,
    judge_all: bool = False,
) -> NewFindings:
    """Compare `head`, or the working tree, with its merge base with `base`. May raise `LintError`.

    While another commit is being merged into `base`, only what neither of them has is new. With `judge_all`, the
    files that the change cannot affect are judged too, so that all the old findings are counted.
    """
    change = Change.between(base, head, paths, options, progress, untracked=untracked)
    result = findings_of(change, merge_whitelists(change), judge_all=judge_all)
    if head:
        return result
    first_parent, *merged_parents = change.repository.working_parents()
    if first_parent != change.tip.files.commit:
        return result
    for parent in merged_parents:
        since_parent = Change.between(parent, None, paths, options, progress, untracked=untracked)
        result = _intersect(result, findings_of(since_parent, merge_whitelists(since_parent)))
    return result


def _intersect(result: NewFindings, other: NewFindings) -> NewFindings:
    """Return a result with only what is new in the other one too. The rest of its findings count as old."""
    other_findings = {finding.order for finding in other.check.findings}
    other_silenced = {finding.order for finding in other.silenced}
    other_entries = {(entry.op_type, entry.new_list) for entry in other.whitelist_changes}

    findings = [finding for finding in result.check.findings if finding.order in other_findings]
    op_types = {finding.op_type for finding in findings}
    check = replace(
        result.check,
        findings=findings,
        guidance=[guidance for guidance in result.check.guidance if guidance.op_type in op_types],
        failed=result.check.failed and other.check.failed and bool(findings),
    )
    entries = [entry for entry in result.whitelist_changes if (entry.op_type, entry.new_list) in other_entries]
    return replace(
        result,
        check=check,
        old_count=result.old_count + len(result.check.findings) - len(findings),
        whitelist_changes=entries,
        silenced=[finding for finding in result.silenced if finding.order in other_silenced],
    )


def findings_of(change: Change, pairs: list[WhitelistPair], *, judge_all: bool = False) -> NewFindings:
    """Run the rules on both sides of a change and return the difference. `pairs` come from `merge_whitelists`."""
    base, head = change.base, change.head
    entry_changes = list(whitelist_changes(pairs))
    judged = change.scope if judge_all else _files_to_judge(change, entry_changes)
    kernel_sources = _kernel_sources_to_judge(change)
    survey = head.survey(judged, Interest.SETS, kernel_sources)
    before = base.evidence(judged, Interest.SETS, kernel_sources)
    after = evidence_with_neighbours(head.surveyor, survey)
    old_verdicts = verdicts(before)
    new_verdicts = verdicts(after)

    extents = _violation_extents(base, before) | _violation_extents(head, after)
    with_extent = partial(_fingerprint_with_extent, extents)
    added, removed = added_and_removed(base, old_verdicts.reported, head, new_verdicts.reported, with_extent)
    old_silenced = _unresolved_errors(old_verdicts.silenced)
    new_silenced = _unresolved_errors(new_verdicts.silenced)
    silenced, _ = added_and_removed(base, old_silenced, head, new_silenced, fingerprint_silenced)
    # A finding that has grown, or has been silenced, is not fixed.
    _, fixed = added_and_removed(base, removed, head, added + silenced, _fingerprint_finding)
    new_calls, _ = added_and_removed(base, before.calls, head, after.calls, _fingerprint_call)

    check = replace(
        build_result(survey, after, added),
        checks_with_set=len(new_calls),
        exempt=_under_existing_exemptions(new_calls, after, entry_changes),
        whitelists=_whitelists_in_effect(head, pairs),
        repository=change.repository.top,
    )
    return NewFindings(
        check=check,
        old_count=len(new_verdicts.reported) - len(added),
        fixed_count=len(fixed),
        merge_base=change.merge_base,
        files_changed=len(change.changed & change.scope) + len(kernel_sources & change.changed_sources),
        whitelist_changes=entry_changes,
        silenced=silenced,
        notes=change.repair_notes,
    )


def _under_existing_exemptions(
    calls: list[list[Use]], evidence: Evidence, entry_changes: list[WhitelistChange]
) -> list[ExemptUse]:
    """Return those of the calls that are exempt, except where the change itself whitelists the op."""
    added_ops = {entry.op_type for entry in entry_changes if entry.kind == "added"}
    exempt_ids = set(map(id, evidence.exempt_calls))
    return [ExemptUse.of(uses) for uses in calls if id(uses) in exempt_ids and uses[0].check.op_type not in added_ops]


def _whitelists_in_effect(head: Side, pairs: list[WhitelistPair]) -> list[Whitelist]:
    """Return the whitelists that judge the head's tests, or else the one for the top of the repository."""
    by_path = {pair.after.path: pair.after for pair in pairs if not (pair.is_displaced or pair.after.is_placeholder)}
    return list(by_path.values()) or [head.policy("").whitelist]


def _unresolved_errors(findings: list[Finding]) -> list[Finding]:
    """Return the NG008 errors. Silencing one of them lets through a set that may need the whitelist."""
    return [finding for finding in findings if finding.rule is unresolved.RULE and finding.severity == "error"]


def _files_to_judge(change: Change, entry_changes: list[WhitelistChange]) -> set[str]:
    """Return the files in which the change may bring or fix a finding.

    A finding is new only if no class had it before, so all the tests that inherit the same calls are judged too.
    """
    if entry_changes or any(_defines_ops(change, name) for name in change.changed):
        return change.scope
    files_with_calls = set()
    for side in (change.base, change.head):
        for uses in side.evidence(change.affected, Interest.SETS).calls:
            files_with_calls.add(side.name(uses[0].check.span.path))
    inheriting = change.head.tests_depending_on(files_with_calls - change.changed)
    return change.affected | (inheriting & change.scope)


def _kernel_sources_to_judge(change: Change) -> set[str]:
    """Return the changed sources of kernels, and those of the gradient kernels that include one or are redefined."""
    changed = {name for name in change.within_paths(change.changed_sources) if is_kernel_folder(os.path.dirname(name))}
    headers = [change.head.path(name) for name in changed if not name.endswith(COMPILED_SUFFIXES)]
    policy = change.head.policy("")
    kernels = [kernel for path in headers for kernel in policy.kernel_sources.depending_on(path) if kernel.order]
    # An op's one gradient may be null once it has a second.
    if redefined := {op.op_type for op in redefined_ops(change)}:
        for path in policy.kernel_sources.gradient_files:
            for kernel in policy.kernel_sources.registered_in(path):
                if kernel.order and redefined.intersection(kernel.op_types(policy.definitions)):
                    kernels.append(kernel)
    return changed | {change.head.name(kernel.span.path) for kernel in kernels}


def _defines_ops(change: Change, name: str) -> bool:
    """Tell whether a file holds op definitions, which decide NG005 even in files that did not change."""
    configured = change.governance.config("").op_definitions
    if not name.endswith(".yaml"):
        return False
    if configured is not None and is_within(change.head.path(name), configured):
        return True
    return any(folder in name for folder in op_definitions.FOLDERS)


def _violation_extents(side: Side, evidence: Evidence) -> _ViolationExtents:
    """Return the inputs that each NG001 violation excludes, with "?" for those that are undetermined."""
    by_call: _ViolationExtents = {}
    for uses in evidence.calls_where(not_none.is_violation):
        names: set[str] = set()
        for use in uses:
            if use.check.names_are_known:
                names.update(use.check.excluded)
            else:
                names.add("?")
        check = uses[0].check
        by_call[side, check.span, check.op_type] = frozenset(names)
    return by_call


def _fingerprint_finding(side: Side, finding: Finding) -> Fingerprint:
    identity = finding.rule.code, finding.severity, finding.op_type, finding.message
    classes = frozenset(remark.text for remark in finding.classes)
    return fingerprint(side, identity, finding.call or finding.span, classes)


def fingerprint_silenced(side: Side, finding: Finding) -> Fingerprint:
    """Return the fingerprint of a silenced finding.

    If the finding's op is undetermined, its extent is all the ops that its file names. The finding then counts as newly
    silenced whenever the file gains an op.
    """
    plain = _fingerprint_finding(side, finding)
    if finding.op_type:
        return plain
    source = b"\n".join(side.lines(finding.linted_file))
    op_types = frozenset(op_type.decode() for op_type in _OP_TYPE.findall(source))
    return plain._replace(extent=op_types)


def _fingerprint_with_extent(extents: _ViolationExtents, side: Side, finding: Finding) -> Fingerprint:
    """Return a finding's fingerprint, with an extent that makes the finding count as new if it gets worse.

    That happens to NG001 when the set excludes another input, to NG009 when the unreadable file is edited, and to the
    NG008 for a missing module when another test inherits from it.
    """
    plain = _fingerprint_finding(side, finding)
    if finding.rule is not_none.RULE:
        return plain._replace(extent=extents.get((side, finding.span, finding.op_type), frozenset()))
    if finding.rule is unreadable_file.RULE:  # an edit to such a file may hide anything
        source = b"\n".join(side.lines(finding.span.path))
        return plain._replace(extent=frozenset([digest(source)]))
    if unresolved.is_about_a_missing_module(finding):  # it stands at the first heir, wherever that is
        heirs = frozenset(f"{side.name(remark.span.path)}:{remark.text}" for remark in finding.classes)
        return Fingerprint(plain.identity, "", b"", None, heirs)
    return plain


def _fingerprint_call(side: Side, uses: list[Use]) -> Fingerprint:
    """Return the fingerprint of a call that passes a set, from its op, the names in the set and its tests."""
    check = uses[0].check
    names_in_set = frozenset(name for use in uses for name in use.check.named)
    tests = frozenset((use.cls.name, use.check.test) for use in uses)
    return fingerprint(side, (check.op_type, names_in_set), check.call, tests)

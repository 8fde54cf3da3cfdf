"""The findings that a change brings. This is all that `check --since` needs, so it computes no coverage."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.check import conclude, with_surroundings
from no_grad_lint.check.result import CheckResult, ExemptUse
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.paddle import op_definitions
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.policy import Options
from no_grad_lint.review.change import Change
from no_grad_lint.review.matching import Fingerprint, compare, fingerprint
from no_grad_lint.review.sides import Side
from no_grad_lint.review.whitelist_changes import WhitelistChange, WhitelistPair, changes_in, merge_whitelists
from no_grad_lint.rules import not_none, unreadable_file, unresolved, verdicts
from no_grad_lint.source.files import digest, is_within

_OP_TYPE = re.compile(rb"""\bop_type\W+(\w+)["']""")

_Extents = dict[tuple[Side, Span, str | None], frozenset[str]]


@dataclass(frozen=True)
class NewFindings:
    check: CheckResult  # with only the findings, and the exempt uses, that the change brings
    old: int  # the findings that remain in the files judged
    fixed: int
    merge_base: str
    files_changed: int
    whitelist_changes: list[WhitelistChange]
    silenced: list[Finding]  # the NG008 errors that a comment newly silences, which needs approval
    notes: list[str]

    @property
    def needs_approval(self) -> list[WhitelistChange]:
        return [each for each in self.whitelist_changes if each.needs_approval]

    @property
    def approvers(self) -> list[Approvers]:
        return list(dict.fromkeys(each.pair.approvers for each in self.needs_approval))

    @property
    def closed(self) -> list[WhitelistChange]:
        return [each for each in self.whitelist_changes if each.is_refused]


def new_findings(
    base: str,
    head: str | None = None,
    paths: Sequence[str] = (),
    options: Options | None = None,
    progress: Progress = no_progress,
    untracked: bool = True,
    everything: bool = False,
) -> NewFindings:
    """Compare `head`, or the working tree, with its merge base with `base`. May raise `LintError`.

    While another commit is being merged into `base`, only what neither of them has is new. With `everything`, the
    files that the change cannot affect are judged too, so that all the old findings are counted.
    """
    change = Change.between(base, head, paths, options, progress, untracked)
    found = findings_of(change, merge_whitelists(change), everything)
    parents = [] if head else change.repository.working_parents()
    for parent in parents[1:] if parents[:1] == [change.tip.files.commit] else ():
        other = Change.between(parent, None, paths, options, progress, untracked)
        found = _common(found, findings_of(other, merge_whitelists(other)))
    return found


def _common(found: NewFindings, other: NewFindings) -> NewFindings:
    places = {each.order for each in other.check.findings}
    entries = {(each.op_type, each.new_list) for each in other.whitelist_changes}
    findings = [each for each in found.check.findings if each.order in places]
    check = replace(
        found.check,
        findings=findings,
        guidance=[each for each in found.check.guidance if any(each.op_type == kept.op_type for kept in findings)],
        failed=found.check.failed and other.check.failed and bool(findings),
    )
    changes = [each for each in found.whitelist_changes if (each.op_type, each.new_list) in entries]
    old = found.old + len(found.check.findings) - len(findings)
    silenced = [each for each in found.silenced if each.order in {also.order for also in other.silenced}]
    return replace(found, check=check, old=old, whitelist_changes=changes, silenced=silenced)


def findings_of(change: Change, pairs: list[WhitelistPair], everything: bool = False) -> NewFindings:
    base, head = change.base, change.head
    changes = list(changes_in(pairs))
    judged = change.scope if everything else _files_to_judge(change, changes)
    surveyed = head.survey(judged, Interest.SETS)
    before, after = base.evidence(judged, Interest.SETS), with_surroundings(head.surveyor, surveyed)
    was, now = verdicts(before), verdicts(after)
    identify = partial(_identify_with_extent, _extents(base, before) | _extents(head, after))
    brought, gone = compare(base, was.reported, head, now.reported, identify)
    silenced = compare(base, _unjudged(was.silenced), head, _unjudged(now.silenced), identify_silenced)[0]
    fixed = compare(base, gone, head, brought + silenced, _identify_finding)[1]  # one that has grown is not fixed
    added = {each.op_type for each in changes if each.change == "added"}
    calls = compare(base, before.calls, head, after.calls, _identify_call)[0]
    exempt = set(map(id, after.exempt_calls))
    whitelists = {pair.after.path: pair.after for pair in pairs if not (pair.is_displaced or pair.after.is_placeholder)}
    check = replace(
        conclude(surveyed, after, brought),
        checks_with_set=len(calls),
        exempt=[ExemptUse.of(uses) for uses in calls if id(uses) in exempt and uses[0].check.op_type not in added],
        whitelists=list(whitelists.values()) or [head.policy("").whitelist],
        repository=change.repository.top,
    )
    return NewFindings(
        check=check,
        old=len(now.reported) - len(brought),
        fixed=len(fixed),
        merge_base=change.merge_base,
        files_changed=len(change.changed & change.scope),
        whitelist_changes=changes,
        silenced=silenced,
        notes=change.repairs,
    )


def _unjudged(findings: list[Finding]) -> list[Finding]:
    """Silencing one of these lets through a set that may need the whitelist."""
    return [each for each in findings if each.rule is unresolved.RULE and each.severity == "error"]


def _files_to_judge(change: Change, changes: list[WhitelistChange]) -> set[str]:
    """A finding is new only if no class had it before, so all that inherit the same calls are judged too."""
    if changes or any(_defines_ops(change, name) for name in change.changed):
        return change.scope
    homes = {
        side.name(uses[0].check.span.path)
        for side in (change.base, change.head)
        for uses in side.evidence(change.affected, Interest.SETS).calls
    }
    return change.affected | (change.head.depending_on(homes - change.changed) & change.scope)


def _defines_ops(change: Change, name: str) -> bool:
    """The op definitions decide NG005 in files that did not change."""
    named = change.rules.config("").op_definitions
    is_in_named = named is not None and is_within(change.head.path(name), named)
    return name.endswith(".yaml") and (is_in_named or any(folder in name for folder in op_definitions.FOLDERS))


def _extents(side: Side, evidence: Evidence) -> _Extents:
    """What each call's set takes away: an old violation that takes more is a new one."""
    return {
        (side, uses[0].check.span, uses[0].check.op_type): frozenset(
            name for use in uses for name in (use.check.excluded if use.check.names_are_known else ["?"])
        )
        for uses in evidence.calls_where(not_none.is_violation)
    }


def _identify_finding(side: Side, finding: Finding) -> Fingerprint:
    essence = finding.rule.code, finding.severity, finding.op_type, finding.message
    return fingerprint(side, essence, finding.call or finding.span, frozenset(each.text for each in finding.classes))


def identify_silenced(side: Side, finding: Finding) -> Fingerprint:
    """Where the op could not be determined, the comment stands only for the ops that its file has named so far."""
    found = _identify_finding(side, finding)
    if finding.op_type:
        return found
    ops = _OP_TYPE.findall(b"\n".join(side.lines(finding.linted_file)))
    return found._replace(extent=frozenset(op.decode() for op in ops))


def _identify_with_extent(extents: _Extents, side: Side, finding: Finding) -> Fingerprint:
    found = _identify_finding(side, finding)
    if finding.rule is not_none.RULE:
        return found._replace(extent=extents.get((side, finding.span, finding.op_type), frozenset()))
    if finding.rule is unreadable_file.RULE:  # an edit to it may hide anything
        return found._replace(extent=frozenset([digest(b"\n".join(side.lines(finding.span.path)))]))
    return found


def _identify_call(side: Side, uses: list[Use]) -> Fingerprint:
    check = uses[0].check
    return fingerprint(
        side,
        (check.op_type, frozenset(name for use in uses for name in use.check.named)),
        check.call,
        frozenset((use.cls.name, use.check.test) for use in uses),
    )

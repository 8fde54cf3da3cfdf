"""The `review` use case: what a change does to gradient checking, and whether it has its approval."""

from __future__ import annotations

import os
import posixpath
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from no_grad_lint.check import CheckResult, ExemptUse, conclude
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.findings import Finding
from no_grad_lint.project.config import TABLE
from no_grad_lint.project.git import Repository
from no_grad_lint.project.owners import LOCATIONS, find_approvers
from no_grad_lint.project.policy import Options
from no_grad_lint.review.approval import Approval, Gatekeeper
from no_grad_lint.review.coverage import Loss, covered, lost_inputs, new_markers
from no_grad_lint.review.matching import Print, compare, fingerprint
from no_grad_lint.review.relocation import relocated
from no_grad_lint.review.reviews import Reviews
from no_grad_lint.review.sides import Side, Trees
from no_grad_lint.review.whitelist_changes import Succession, WhitelistChange, changes_in, successions
from no_grad_lint.rules import judge
from no_grad_lint.rules.entries import Usages
from no_grad_lint.rules.evidence import Evidence, Use
from no_grad_lint.source.files import Files, is_within, relative
from no_grad_lint.survey.gather import Progress, Survey, no_progress
from no_grad_lint.survey.triage import Interest


@dataclass(frozen=True)
class ReviewResult:
    merge_base: str
    files_changed: int
    check: CheckResult  # with only the findings, and the exempt uses, that the change brings
    fixed: int
    whitelist_changes: list[WhitelistChange]
    losses: list[Loss]
    approval: Approval
    notes: list[str]

    @property
    def failed(self) -> bool:
        return self.check.failed or self.approval.is_missing


def review(
    base: str,
    head: str | None = None,
    paths: Sequence[str] = (),
    reviews: Reviews | None = None,
    options: Options | None = None,
    progress: Progress = no_progress,
) -> ReviewResult:
    """Compare `head`, or the working tree, with its merge base with `base`. May raise `LintError`."""
    repository = Repository(os.getcwd())
    merge_base = repository.merge_base(base, head or "HEAD")
    with tempfile.TemporaryDirectory(prefix="no-grad-lint-") as scratch:
        trees = Trees(repository, options or Options(), os.path.realpath(scratch))
        try:
            trees.take_rules_from(repository.commit(base))
            sides = trees.side(merge_base), trees.side(head and repository.commit(head))
            result = _Comparison(trees, *sides, paths, progress).run(merge_base, reviews)
        except LintError as error:
            raise LintError(trees.in_users_terms(str(error))) from None
        exports = list(trees.labels)
        shown = {
            each.span.path
            for each in result.check.findings
            if any(is_within(each.span.path, folder) for folder in exports)
        }
        overlay = {
            relocated(path, exports, repository.top): sides[1].read(sides[1].name(path)) or b"" for path in shown
        }
        result = replace(result, check=replace(result.check, files=Files(overlay), repository=repository.top))
        return relocated(result, exports, repository.top)


class _Comparison:
    def __init__(self, trees: Trees, base: Side, head: Side, paths: Sequence[str], progress: Progress) -> None:
        self._trees, self._base, self._head, self._progress = trees, base, head, progress
        self._scope = _scope(paths, trees.repository.top, base.names | head.names)
        relevant = filter(trees.is_relevant, base.names | head.names)
        self._changed = {name for name in relevant if base.read(name) != head.read(name)}

    def run(self, merge_base: str, reviews: Reviews | None) -> ReviewResult:
        base, head = self._base, self._head
        pairs = successions(base, head, self._scope)
        changes = [change for pair in pairs for change in changes_in(pair)]
        affected = self._affected()
        old, new = (self._evidence(side, affected, Interest.CHECKS) for side in (base, head))
        judged = self._scope if changes or self._verdicts_may_shift() else self._sharing_calls(affected, old, new)
        surveyed = head.survey(judged, Interest.SETS, self._progress)
        before, after = self._evidence(base, judged, Interest.SETS), _evidence_of(surveyed)
        brought, fixed = compare(base, judge(before), head, judge(after), _identify_finding)
        added = {change.op_type for change in changes if change.change == "added"}
        uses = compare(base, before.calls, head, after.calls, _identify_call)[0]
        exempt = [
            ExemptUse.of(each) for each in uses if each in after.exempt_calls and each[0].check.op_type not in added
        ]
        whitelists = list({pair.after.path: pair.after for pair in pairs if not pair.is_displaced}.values()) or [
            head.whitelist("")
        ]
        return ReviewResult(
            merge_base=merge_base,
            files_changed=sum(name.endswith(".py") for name in self._changed & self._scope),
            check=replace(
                conclude(surveyed, after, brought), checks_with_set=len(uses), exempt=exempt, whitelists=whitelists
            ),
            fixed=len(fixed),
            whitelist_changes=self._with_evidence(changes),
            losses=[*self._lost_inputs(old, new), *new_markers(base, old, head, new)],
            approval=Gatekeeper(self._trees, base, head, reviews).decide(pairs, changes),
            notes=list(self._notes(pairs)),
        )

    def _evidence(self, side: Side, names: Collection[str], interest: Interest) -> Evidence:
        return _evidence_of(side.survey(names, interest, self._progress))

    def _affected(self) -> set[str]:
        """The changed files and the tests that import them. Only the base knows who imported a deleted one."""
        deleted = (self._changed & self._base.python_files) - self._head.names
        found = self._changed | self._head.depending_on(self._changed)
        return (found | self._base.depending_on(deleted) if deleted else found) & self._scope

    def _verdicts_may_shift(self) -> bool:
        return any(name.endswith(".yaml") for name in self._changed)  # op definitions decide NG005

    def _sharing_calls(self, affected: set[str], old: Evidence, new: Evidence) -> set[str]:
        """A finding is new only if no class had it before, so all that inherit the same calls are judged too."""
        homes = {
            side.name(uses[0].check.span.path)
            for side, evidence in ((self._base, old), (self._head, new))
            for uses in evidence.calls
        }
        return affected | (self._head.depending_on(homes) & self._scope)

    def _lost_inputs(self, old: Evidence, new: Evidence) -> list[Loss]:
        before = covered(old)
        ops = {loss.op_type or "" for loss in lost_inputs(before, new)}
        return list(lost_inputs(before, new, self._evidence(self._head, self._head.mentioning(ops), Interest.CHECKS)))

    def _with_evidence(self, changes: list[WhitelistChange]) -> list[WhitelistChange]:
        if not changes:
            return []
        now = self._usages(self._head, {change.op_type for change in changes})
        removed = {change.op_type for change in changes if change.change == "removed"}
        then = self._usages(self._base, removed) if removed else now
        return [
            replace(
                change,
                usage=now.of(change.op_type, change.succession.after.path),
                former_usage=then.of(change.op_type, change.succession.before.path)
                if change.new_list is None and not now.of(change.op_type).calls
                else None,
            )
            for change in changes
        ]

    def _usages(self, side: Side, ops: set[str]) -> Usages:
        """Every set in the repository, and every check of these ops, to tell what is checked elsewhere."""
        thorough = side.survey(side.mentioning(ops), Interest.CHECKS, self._progress)
        rest = side.survey(side.tests, Interest.SETS, self._progress)
        policies = rest.found.files | thorough.found.files
        return Usages(Evidence(rest.facts | thorough.facts, policies.__getitem__))

    def _notes(self, pairs: list[Succession]) -> Iterator[str]:
        for pair in pairs:
            before, after = (
                "the bundled one" if each.is_bundled else side.name(each.path)
                for side, each in ((self._base, pair.before), (self._head, pair.after))
            )
            if before != after:
                yield f"The whitelist in effect for {pair.folder or '.'} changes from {before} to {after}."
                head = self._head
                config = head.surveyor.policies.at(head.root).config
                if not pair.after.is_bundled and not find_approvers(config, pair.after.path, head.root).source:
                    yield f"No CODEOWNERS line covers {after}, so nobody could approve a later change to it."
            elif pair.before.lists != pair.after.lists and not self._trees.approvers(pair.folder, after).source:
                yield f"No CODEOWNERS line covers {after}, and the config names no approvers."
        for name in sorted(self._changed):
            texts = [side.read(name) or b"" for side in (self._base, self._head)]
            is_config = (
                posixpath.basename(name) == "pyproject.toml"
                and len({text.partition(TABLE.encode())[2] for text in texts}) > 1
            )
            if is_config or name in LOCATIONS:
                yield f"This change edits {name}. The base's approvers and rules decide this review."


def _scope(paths: Sequence[str], top: str, names: set[str]) -> set[str]:
    """The files below the paths given, on either side."""
    found = set() if paths else names
    for path in paths:
        absolute = os.path.realpath(path)
        prefix = relative(absolute, top)
        below = {name for name in names if prefix in (".", name) or name.startswith(f"{prefix}/")}
        if not below and not (os.path.exists(path) and is_within(absolute, top)):
            raise LintError(f"no such file or folder in this repository, before or after the change: {path}")
        found |= below
    return found


def _evidence_of(surveyed: Survey) -> Evidence:
    return Evidence(surveyed.facts, surveyed.policy)


def _identify_finding(side: Side, finding: Finding) -> Print:
    essence = finding.rule.code, finding.severity, finding.op_type, finding.message
    return fingerprint(side, essence, finding.call or finding.span, frozenset(each.text for each in finding.classes))


def _identify_call(side: Side, uses: list[Use]) -> Print:
    check = uses[0].check
    return fingerprint(
        side,
        (check.op_type, frozenset(name for use in uses for name in use.check.named)),
        check.call,
        frozenset((use.cls.name, use.check.test) for use in uses),
    )

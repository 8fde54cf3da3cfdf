"""Plans `check --fix`, which turns `set("Filter")` and `("Filter")` into `{"Filter"}` and touches nothing else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.check import check
from no_grad_lint.check.edits import Edit, apply_edits, edits_for
from no_grad_lint.evidence.spelling import correction
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.policy import Options
from no_grad_lint.rules import RULES, judge, malformed_call, unknown_input
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.writing import Changes
from no_grad_lint.survey.gather import Survey, survey

_FIXABLE_RULES = (unknown_input.RULE, malformed_call.RULE)


@dataclass(frozen=True)
class Fix:
    """The rewriting of one value as the set that its author meant."""

    span: Span
    input_name: str  # the input that the test will then exclude
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class FixPlan:
    """What `--fix` changes, and what it leaves to the user."""

    fixes: list[Fix]
    declined: list[Remark]  # each says why, or what to do instead
    changes: Changes  # the old and the new content of each file, by path


def plan_fixes(paths: Sequence[str], options: Options, progress: Progress = no_progress) -> FixPlan:
    """Work out the safe fixes for files and folders, without writing any."""
    surveyed = survey(paths, options, Interest.SETS, progress)
    evidence = Evidence(surveyed.facts, surveyed.policy)
    reported_calls = {finding.span for finding in judge(evidence) if finding.rule in _FIXABLE_RULES}

    candidates = []
    declined = []
    affected_tests: set[str] = set()
    for origin, uses in sorted(_string_uses_by_origin(evidence, surveyed).items()):
        if not any(use.check.span in reported_calls for use in uses):
            continue
        intended = correction(uses)
        if intended is None:
            continue
        if intended.drawback:
            declined.append(Remark(origin, intended.advice))
            continue
        is_argument = all(use.check.call.contains(origin) for use in uses)
        if edits := edits_for(origin, surveyed.files, is_argument=is_argument):
            candidates.append(Fix(origin, intended.word, edits))
            affected_tests.update(use.file for use in uses)
        else:
            declined.append(Remark(origin, f"{intended.advice} by hand"))

    fixes = _harmless_fixes(candidates, sorted(affected_tests), options, surveyed.files)
    for fix in set(candidates).difference(fixes):
        declined.append(Remark(fix.span, f"really excluding {code_span(fix.input_name)} would bring a new finding"))
    declined.sort(key=lambda remark: remark.span)
    new_contents = _fixed_contents(fixes, surveyed.files)
    changes = {path: (surveyed.files.read(path), data) for path, data in new_contents.items()}
    return FixPlan(fixes, declined, changes)


def _string_uses_by_origin(evidence: Evidence, surveyed: Survey) -> dict[Span, list[Use]]:
    """Group the uses that pass a string, or a set of its letters, by where that value is written.

    A value that is written outside the paths given is left out, so that no other file is changed.
    """
    uses_by_origin: defaultdict[Span, list[Use]] = defaultdict(list)
    for use in evidence.uses:
        value = use.check.no_grad_set
        if value and value.word and value.origin and value.origin.path in surveyed.discovered.files:
            uses_by_origin[value.origin].append(use)
    return uses_by_origin


def _fixed_contents(fixes: Iterable[Fix], files: FileSystem) -> dict[str, bytes]:
    """Return the new content of each file that the fixes touch."""
    edits_by_path: defaultdict[str, list[Edit]] = defaultdict(list)
    for fix in fixes:
        edits_by_path[fix.span.path] += fix.edits
    return {path: apply_edits(path, edits, files) for path, edits in edits_by_path.items()}


def _harmless_fixes(candidates: list[Fix], tests: list[str], options: Options, files: FileSystem) -> list[Fix]:
    """Return the candidates that bring no new finding of any rule, by linting the tests with the fixes made."""
    if not candidates:
        return []
    with_every_rule = replace(options, select=tuple(rule.code for rule in RULES), ignore=())

    def findings_after(fixes: list[Fix]) -> set[object]:
        """Lint the tests with these fixes made in memory, and return a key for each finding."""
        overlay = {**files.overlay, **_fixed_contents(fixes, files)}
        result = check(tests, replace(with_every_rule, overlay=overlay))
        # A fix may move a finding within its line, but never to another line.
        return {
            (finding.rule.code, finding.severity, finding.span.path, finding.span.line, finding.op_type)
            for finding in result.findings
        }

    old_findings = findings_after([])

    def add_harmless(accepted: list[Fix], batch: list[Fix]) -> list[Fix]:
        """Return `accepted` and the harmless fixes of `batch`, which is bisected if it does harm as a whole."""
        if findings_after(accepted + batch) <= old_findings:
            return accepted + batch
        if len(batch) == 1:
            return accepted
        middle = len(batch) // 2
        accepted = add_harmless(accepted, batch[:middle])
        return add_harmless(accepted, batch[middle:])

    return add_harmless([], candidates)

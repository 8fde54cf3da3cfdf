"""The `check` use case: findings, with approval guidance."""

from __future__ import annotations

from collections.abc import Sequence

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.check.guidance import guidance_for
from no_grad_lint.check.result import CheckResult, ExemptUse
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.policy import Options
from no_grad_lint.rules import enabled_rules, judge, not_none
from no_grad_lint.survey.gather import Survey, Surveyor
from no_grad_lint.survey.neighbours import survey_neighbours


def check(paths: Sequence[str], options: Options | None = None, progress: Progress = no_progress) -> CheckResult:
    """Lint files and folders. Raises `LintError` if that cannot be done."""
    surveyor = Surveyor(options or Options())
    found = surveyor.discover(paths)
    surveyed = surveyor.gather(found, found.files, Interest.SETS, progress)
    evidence = with_surroundings(surveyor, surveyed, progress)
    return conclude(surveyed, evidence, judge(evidence))


def with_surroundings(surveyor: Surveyor, surveyed: Survey, progress: Progress = no_progress) -> Evidence:
    """The evidence, and for each op that needs the whitelist its other tests in the same folder, given or not."""
    evidence = Evidence(surveyed.facts, surveyed.policy)
    violations = (use for uses in evidence.calls_where(not_none.is_violation) for use in uses)
    tests = [(use.file, use.policy, use.check.op_type) for use in violations if use.check.op_type]
    if not tests:
        return evidence
    others = survey_neighbours(surveyor, tests, progress)
    policies = {path: each.policy(path) for each in (others, surveyed) for path in each.facts}
    return Evidence(surveyed.facts, surveyed.policy, Evidence(surveyed.facts | others.facts, policies.__getitem__))


def conclude(surveyed: Survey, evidence: Evidence, findings: list[Finding]) -> CheckResult:
    found = surveyed.found
    # This also makes a misspelled rule an error where nothing is found.
    idle = {policy for policy in {*found.files.values(), *found.policies} if not enabled_rules(policy.config)}
    return CheckResult(
        findings=findings,
        guidance=guidance_for(evidence, findings),
        failed=any(each.severity == "error" or surveyed.policy(each.linted_file).config.strict for each in findings),
        whitelists=surveyed.whitelists,
        files_seen=len(found.files),
        files_excluded=found.excluded,
        files_without_rules=sum(policy in idle for policy in found.files.values()) if idle else 0,
        skipped=found.skipped,
        checks_with_set=len(evidence.calls),
        exempt=[ExemptUse.of(uses) for uses in evidence.exempt_calls],
        repository=next((policy.project.repository for policy in found.policies), None),
        files=surveyed.files,
    )

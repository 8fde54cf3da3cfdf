"""The `check` command's work: from paths to findings, with guidance on how to get an approval.

`check` surveys the files for their facts, adds those up to evidence, and has the rules judge it. The outcome is a
`CheckResult` (`result`), which `output` renders. `guidance` works out what to ask for when an op needs the whitelist,
and `fix` plans the edits of `--fix`.

A new kind of finding is a rule in `no_grad_lint.rules`, and needs no change here.
"""

from __future__ import annotations

from collections.abc import Sequence

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.check.guidance import guidance_for
from no_grad_lint.check.result import CheckResult, ExemptUse
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.policy import Options
from no_grad_lint.rules import enabled_rules, judge, not_none
from no_grad_lint.survey.gather import Survey, Surveyor
from no_grad_lint.survey.kernel_facts import with_kernel_facts
from no_grad_lint.survey.neighbours import with_neighbours
from no_grad_lint.survey.worker import Worker


def check(
    paths: Sequence[str],
    options: Options | None = None,
    progress: Progress = no_progress,
    *,
    early_worker: Worker | None = None,
) -> CheckResult:
    """Lint files and folders. Raise `LintError` if that cannot be done."""
    surveyor = Surveyor(options or Options(), early_worker=early_worker)
    discovered = surveyor.discover(paths)
    with surveyor.workers():
        surveyed = with_kernel_facts(surveyor.gather(discovered, discovered.files, Interest.SETS, progress))
        evidence = evidence_with_neighbours(surveyor, surveyed, progress)
    return build_result(surveyed, evidence, judge(evidence))


def evidence_with_neighbours(surveyor: Surveyor, surveyed: Survey, progress: Progress = no_progress) -> Evidence:
    """Return a survey's evidence, with the other tests of each op that needs the whitelist as its `surroundings`.

    Those tests show whether an excluded input is checked elsewhere. They are sought in the folder of the test that
    passes the set, whether or not the paths given cover them.
    """
    evidence = Evidence(surveyed.facts, surveyed.policy)
    violating_tests = []
    for uses in evidence.calls_where(not_none.is_violation):
        for use in uses:
            if use.check.op_type:
                violating_tests.append((use.file, use.policy, use.check.op_type))
    if not violating_tests:
        return evidence

    surroundings = with_neighbours(evidence, surveyor, violating_tests, progress)
    return Evidence(surveyed.facts, surveyed.policy, surroundings)


def build_result(surveyed: Survey, evidence: Evidence, findings: list[Finding]) -> CheckResult:
    """Return the result that reports these findings, with their guidance, the verdict and the counts."""
    discovered = surveyed.discovered
    files_without_rules = _count_files_without_rules(surveyed)
    return CheckResult(
        findings=findings,
        guidance=guidance_for(evidence, findings),
        failed=any(_fails_the_run(finding, surveyed) for finding in findings),
        whitelists=surveyed.whitelists,
        files_seen=len(discovered.files) + len(discovered.kernel_sources),
        files_excluded=discovered.excluded,
        files_without_rules=files_without_rules,
        skipped=discovered.skipped,
        checks_with_set=len(evidence.calls),
        exempt=[ExemptUse.of(uses) for uses in evidence.exempt_calls],
        repository=next((policy.project.repository for policy in discovered.policies), None),
        files=surveyed.files,
    )


def _fails_the_run(finding: Finding, surveyed: Survey) -> bool:
    return finding.severity == "error" or surveyed.policy(finding.linted_file).config.strict


def _count_files_without_rules(surveyed: Survey) -> int:
    """Count the files for which no rule is selected.

    It looks up the rules of every policy, so a misspelled rule is an error even where nothing is found.
    """
    file_policies = [*surveyed.discovered.files.values(), *surveyed.discovered.kernel_sources.values()]
    all_policies = {*file_policies, *surveyed.discovered.policies}
    without_rules = {policy for policy in all_policies if not enabled_rules(policy.config)}
    if not without_rules:
        return 0
    return sum(policy in without_rules for policy in file_policies)

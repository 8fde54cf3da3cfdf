"""NG009 reports a file that could not be analyzed."""

from collections.abc import Iterator

from no_grad_lint.evidence.findings import finding_at_span
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.findings import Finding, RuleInfo

RULE = RuleInfo(
    "NG009",
    "unreadable-file",
    "error",
    title="a file cannot be read or parsed",
    what="A file cannot be read, or one that may pass a set cannot be decoded or parsed or is past a limit. The other "
    "files are still checked.",
    why="A gate that skips a file in silence lets through whatever is in it.",
    example='self.check_grad(["X"], "Out", no_grad_set={"Y"}',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Repair the file, split one that is past a limit, or leave it out with `exclude`.",
)


def check(evidence: Evidence) -> Iterator[Finding]:
    for path, facts in evidence.facts.items():
        for problem in facts.unreadable:
            message = f"not checked: {problem.text}"
            help = "repair it, or leave it out with `exclude`"
            yield finding_at_span(RULE, path, problem.span, message, help)

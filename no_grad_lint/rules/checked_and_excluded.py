"""NG003 reports an input that a check both compares and excludes."""

from collections.abc import Iterator

from no_grad_lint.evidence.findings import finding_at_call
from no_grad_lint.evidence.spelling import spelling_advice_or
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import GradCheck
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted
from no_grad_lint.rules.covers_all_inputs import excludes_every_input

RULE = RuleInfo(
    "NG003",
    "checked-and-excluded",
    "error",
    title="an input is both checked and excluded",
    what="A name is in both `inputs_to_check` and `no_grad_set`. Not repeated where NG002 is an error.",
    why="The harness pairs numeric and analytic gradients with `zip`. The excluded input has no analytic gradient, "
    "so the pairs stop short and the test passes even if that gradient is wrong.",
    example='self.check_grad(["X", "Y"], "Out", no_grad_set={"Y"})',
    instead='self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    remedy="Take the name out of one of the two.",
)


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(_is_violation):
        names = {name for use in uses for name in checked_and_excluded(use.check)}
        verb, pronoun = ("is", "it") if len(names) == 1 else ("are", "them")
        message = f"{quoted(names)} {verb} both checked and excluded, so a wrong gradient passes"
        help = (
            f"take {pronoun} out of `no_grad_set` to check {pronoun}, or out of `inputs_to_check` to exclude {pronoun}"
        )
        yield finding_at_call(RULE, uses, message, spelling_advice_or(uses, help))


def checked_and_excluded(check: GradCheck) -> set[str]:
    """Return the names that are in both `inputs_to_check` and `no_grad_set`."""
    return set(check.named).intersection(check.checked or ())


def _is_violation(use: Use) -> bool:
    """Tell whether a name is both checked and excluded, in a check that NG002 does not already fail."""
    return bool(checked_and_excluded(use.check)) and not excludes_every_input(use.check)

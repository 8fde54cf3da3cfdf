"""NG005 reports an excluded input that no test of the same class checks."""

from collections.abc import Iterator

from no_grad_lint.evidence.coverage import GradientStatus, how_to_check
from no_grad_lint.evidence.findings import finding_at_call
from no_grad_lint.evidence.spelling import spelling_advice_or
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted
from no_grad_lint.rules.checked_and_excluded import checked_and_excluded

RULE = RuleInfo(
    "NG005",
    "gradient-never-checked",
    "warning",
    title="no test checks an excluded input",
    what="An excluded input is checked by no test of that class, and is not known to be non-differentiable: an "
    "integer array, or an input for which the op's definition has no gradient. A check that never runs, "
    "such as a skipped one, neither checks nor excludes anything. Not repeated where NG003 fires.",
    why="This is the harm that the whitelist guards against: the gradient can be wrong and no test of the class fails.",
    example='self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    instead='self.check_grad(["X"], "Out", no_grad_set={"Y"})\nself.check_grad(["X", "Y"], "Out")',
    remedy="Add a test that checks the input, and keep the one that excludes it.",
)


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(_unchecked_inputs):
        names = {name for use in uses for name in _unchecked_inputs(use)}
        verb, pronoun = ("is", "it") if len(names) == 1 else ("are", "them")
        message = f"{quoted(names)} {verb} excluded here, and no test of the class checks {pronoun}"

        first_use = uses[0]
        first_name = min(_unchecked_inputs(first_use))
        obstacle = first_use.coverage_of(first_name, first_use.class_checks).obstacle
        help = how_to_check(quoted(names), obstacle)
        if obstacle is None:
            help += ", and keep this one"
        yield finding_at_call(RULE, uses, message, spelling_advice_or(uses, help))


def _unchecked_inputs(use: Use) -> list[str]:
    """Return the inputs that a use excludes and its class never checks, apart from those that NG003 reports."""
    if use.check.setting.obstacle is not None:  # A test that never runs hides nothing.
        return []
    excluded = use.check.excluded - checked_and_excluded(use.check)
    return [name for name in excluded if use.coverage_of(name, use.class_checks).status is GradientStatus.UNCHECKED]

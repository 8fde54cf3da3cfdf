from collections.abc import Iterator

from no_grad_lint.evidence.elsewhere import Fate, how_to_check
from no_grad_lint.evidence.spelling import advice_or
from no_grad_lint.evidence.uses import Evidence, Use, at_call
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted
from no_grad_lint.rules.checked_and_excluded import overlap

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


def never_checked(use: Use) -> list[str]:
    """A test that never runs hides nothing."""
    excluded = use.check.excluded - overlap(use.check) if use.check.setting.obstacle is None else ()
    return [name for name in excluded if use.fate(name, use.siblings) is Fate.UNCHECKED]


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(never_checked):
        names = {name for use in uses for name in never_checked(use)}
        verb, them = ("is", "it") if len(names) == 1 else ("are", "them")
        message = f"{quoted(names)} {verb} excluded here, and no test of the class checks {them}"
        obstacle = uses[0].siblings.obstacle(uses[0].check.op_type, min(never_checked(uses[0])))
        help = how_to_check(quoted(names), obstacle) + ("" if obstacle else ", and keep this one")
        yield at_call(RULE, uses, message, advice_or(uses, help))

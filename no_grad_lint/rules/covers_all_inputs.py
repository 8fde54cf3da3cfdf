from collections.abc import Iterator

from no_grad_lint.evidence.spelling import advice_or
from no_grad_lint.evidence.uses import Evidence, Use, at_call
from no_grad_lint.model.facts import GradCheck, Input
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted

RULE = RuleInfo(
    "NG002",
    "covers-all-inputs",
    "error",
    title="the set names every input",
    what="`no_grad_set` names every input of the op. It is a warning where the set names every required input and "
    "leaves only optional ones, those added to `self.inputs` under an `if`.",
    why="With every input excluded no backward op is built, so the check passes without comparing anything.",
    example='self.check_grad(["X"], "Out", no_grad_set={"X", "Y"})',
    instead='self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    remedy="Take the inputs that the test means to check out of the set.",
)


def inputs_left(check: GradCheck) -> list[Input] | None:
    """The inputs that keep a gradient; None where the set excludes none or the inputs are undetermined."""
    if not check.inputs or not (excluded := check.excluded):
        return None
    return [each for each in check.inputs if each.parts is None or not excluded.issuperset(each.variables)]


def _leaves_nothing_required(use: Use) -> bool:
    left = inputs_left(use.check)
    return left is not None and all(each.optional for each in left)


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(_leaves_nothing_required):
        left = [(use, inputs_left(use.check) or []) for use in uses]
        if nothing := [use for use, inputs in left if not inputs]:
            message = f"`no_grad_set` names every input ({quoted(nothing[0].check.excluded)}), so nothing is compared"
            help = advice_or(nothing, "take the inputs that this test should check out of the set")
            yield at_call(RULE, nothing, message, help)
        else:
            names = quoted({each.name for _, inputs in left for each in inputs})
            message = f"`no_grad_set` names every required input and leaves only the optional {names}"
            help = f"make sure that this test runs only where {names} is given: elsewhere it compares nothing"
            yield at_call(RULE, uses, message, advice_or(uses, help), "warning")

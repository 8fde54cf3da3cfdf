"""NG002 reports a set that leaves no input to compare."""

from collections.abc import Iterator

from no_grad_lint.evidence.findings import finding_at_call
from no_grad_lint.evidence.spelling import spelling_advice_or
from no_grad_lint.evidence.uses import Evidence, Use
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


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(_excludes_every_required_input):
        uses_excluding_all = [use for use in uses if excludes_every_input(use.check)]
        if uses_excluding_all:
            yield _report_nothing_left(uses_excluding_all)
        else:
            yield _report_only_optional_left(uses)


def excludes_every_input(check: GradCheck) -> bool:
    return _inputs_left(check) == []


def _excludes_every_required_input(use: Use) -> bool:
    inputs_left = _inputs_left(use.check)
    return inputs_left is not None and all(op_input.optional for op_input in inputs_left)


def _inputs_left(check: GradCheck) -> list[Input] | None:
    """Return the inputs that may keep a gradient, or None if the set excludes none or the inputs are undetermined."""
    if not check.inputs or not check.excluded:
        return None
    return [
        op_input
        for op_input in check.inputs
        if op_input.parts is None or not check.excluded.issuperset(op_input.variables)
    ]


def _report_nothing_left(uses: list[Use]) -> Finding:
    message = f"`no_grad_set` names every input ({quoted(uses[0].check.excluded)}), so nothing is compared"
    help = "take the inputs that this test should check out of the set"
    return finding_at_call(RULE, uses, message, spelling_advice_or(uses, help))


def _report_only_optional_left(uses: list[Use]) -> Finding:
    optional_inputs: set[str] = set()
    for use in uses:
        optional_inputs.update(op_input.name for op_input in _inputs_left(use.check) or ())
    names = quoted(optional_inputs)
    message = f"`no_grad_set` names every required input and leaves only the optional {names}"
    help = f"make sure that this test runs only where {names} is given: elsewhere it compares nothing"
    return finding_at_call(RULE, uses, message, spelling_advice_or(uses, help), severity="warning")

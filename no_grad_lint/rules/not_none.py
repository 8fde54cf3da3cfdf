"""NG001 reports a set that is passed for an op which is on no whitelist."""

from collections.abc import Iterator

from no_grad_lint.evidence.coverage import GradientStatus
from no_grad_lint.evidence.findings import finding_at_call
from no_grad_lint.evidence.spelling import correction
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted

RULE = RuleInfo(
    "NG001",
    "no-grad-set-not-none",
    "error",
    title="an op that is not whitelisted gets a set",
    what="A reachable check gets a `no_grad_set` other than `None`, an empty set too, while the op is on no "
    "whitelist and the test is not known to be bfloat16. A class with no `op_type` is on no whitelist. It "
    "fires under `only_check_prim` too, although the harness returns before its assertion then: the set takes effect "
    "as soon as that flag goes. In a test that is always skipped it is NG008.",
    why="An input in `no_grad_set` gets no gradient, so a wrong gradient for it goes unseen. Paddle's harness "
    "refuses such a test, but only when it runs, on the right device.",
    example='self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Check every input. Do not just delete a test that excludes an input which another test checks: only "
    "such tests reach the kernel's branch for an unwanted gradient. Ask for the op to be whitelisted instead, "
    "or replace the call with the `assert_op_gradients` that the report gives, which needs no approval.",
    can_be_silenced=False,
)


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(is_violation):
        op_type = uses[0].check.op_type
        if op_type is None:
            message = "`no_grad_set` must be None: the op cannot be determined, so it is on no whitelist"
            help = "pass None; or, if the op is whitelisted, set `self.op_type` to a value that the source spells out"
        else:
            message = f"`no_grad_set` must be None: {code_span(op_type)} is not on the whitelist"
            help = _advice(evidence, uses, op_type)
        yield finding_at_call(RULE, uses, message, help)


def is_violation(use: Use) -> bool:
    """Tell whether a use is known to pass a set that nothing allows. NG007 and NG008 report the other cases."""
    no_grad_set = use.check.no_grad_set
    if no_grad_set is None or no_grad_set.form != "collection" or use.check.malformed:
        return False
    return use.policy.can_judge(use.check.op_type) and not use.exemption


def _advice(evidence: Evidence, uses: list[Use], op_type: str) -> str:
    """Return what to do about a set, which depends on whether other tests check the inputs that it excludes."""
    policy = uses[0].policy
    if joined_entry := policy.whitelist.joined_entries.get(op_type):
        return f"add the comma that is missing at {policy.whitelist.shown_path}:{joined_entry.line}"

    ask_for_entry = f"ask for {code_span(op_type)} to be whitelisted"
    if corrected := correction(uses):
        if corrected.drawback:
            return corrected.advice
        return f"{corrected.advice}, and {ask_for_entry}"

    excluded = _excluded_inputs_by_status(evidence, uses)
    if maybe_unchecked := excluded[GradientStatus.UNCHECKED] | excluded[GradientStatus.UNKNOWN]:
        advice = f"pass None and check {quoted(maybe_unchecked)} too"
        if policy.config.close_need_to_fix:
            return advice
        return f"{advice}, or {ask_for_entry}"
    if checked := excluded[GradientStatus.CHECKED]:
        return f"pass None, or keep this test and {ask_for_entry}: another test in its folder checks {quoted(checked)}"
    if not_differentiable := excluded[GradientStatus.NO_GRADIENT]:
        return f"pass None: there is no gradient for {quoted(not_differentiable)} to exclude"
    if all(use.check.names_are_known for use in uses):
        return "this set excludes no input, so pass None"
    return f"pass None and check every input, or {ask_for_entry}"


def _excluded_inputs_by_status(evidence: Evidence, uses: list[Use]) -> dict[GradientStatus, set[str]]:
    excluded: dict[GradientStatus, set[str]] = {status: set() for status in GradientStatus}
    for use in uses:
        for name in use.check.excluded:
            excluded[evidence.coverage_of(use, name).status].add(name)
    return excluded

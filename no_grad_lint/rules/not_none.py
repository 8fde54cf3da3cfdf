from collections.abc import Iterator

from no_grad_lint.evidence.elsewhere import Fate
from no_grad_lint.evidence.spelling import correction
from no_grad_lint.evidence.uses import Evidence, Use, at_call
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
    "or test that branch with `no_grad_lint.gradcheck.assert_gradients`, which needs no approval.",
    can_be_silenced=False,
)


def is_violation(use: Use) -> bool:
    value = use.check.no_grad_set
    is_a_set = value is not None and value.form == "collection" and not use.check.malformed
    return is_a_set and use.policy.can_judge(use.check.op_type) and not use.exemption


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(is_violation):
        op_type = uses[0].check.op_type
        if op_type is None:
            message = "`no_grad_set` must be None: the op cannot be determined, so it is on no whitelist"
            help = "pass None; or, if the op is whitelisted, set `self.op_type` to a value that the source spells out"
        else:
            message = f"`no_grad_set` must be None: `{op_type}` is not on the whitelist"
            help = _help(evidence, uses, op_type)
        yield at_call(RULE, uses, message, help)


def _help(evidence: Evidence, uses: list[Use], op_type: str) -> str:
    ask = f"ask for `{op_type}` to be whitelisted"
    if joined := uses[0].policy.whitelist.joined_entries.get(op_type):
        return f"add the comma that is missing at {uses[0].policy.whitelist.shown_path}:{joined.line}"
    if meant := correction(uses):
        return meant.advice if meant.drawback else f"{meant.advice}, and {ask}"
    names: dict[Fate, set[str]] = {fate: set() for fate in Fate}
    for use in uses:
        for name in use.check.excluded:
            names[evidence.fate(use, name)].add(name)
    if doubtful := names[Fate.UNCHECKED] | names[Fate.UNKNOWN]:
        otherwise = "" if uses[0].policy.config.close_need_to_fix else f", or {ask}"
        return f"pass None and check {quoted(doubtful)} too{otherwise}"
    if checked := names[Fate.CHECKED]:
        return f"pass None, or keep this test and {ask}: another test in its folder checks {quoted(checked)}"
    if names[Fate.NO_GRADIENT]:
        return f"pass None: there is no gradient for {quoted(names[Fate.NO_GRADIENT])} to exclude"
    is_known = all(use.check.names_are_known for use in uses)
    return "this set excludes no input, so pass None" if is_known else f"pass None and check every input, or {ask}"

from collections.abc import Iterator

from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted
from no_grad_lint.rules.evidence import Evidence, Fate, Use, at_call, fates

RULE = RuleInfo(
    "NG001",
    "no-grad-set-not-none",
    "error",
    title="an op that is not whitelisted gets a set",
    what="A reachable check gets a `no_grad_set` other than `None`, an empty set too, while the op is on no "
    "whitelist and the test is not known to be bfloat16. An op that cannot be determined is on no whitelist.",
    why="An input in `no_grad_set` gets no gradient, so a wrong gradient for it goes unseen. Paddle's harness "
    "refuses such a test, but only when it runs, on the right device.",
    example='self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Check every input. Do not just delete a test that excludes an input which another test checks: only "
    "such tests reach the kernel's branch for an unwanted gradient. Ask for the op to be whitelisted instead.",
    can_be_silenced=False,
)


def is_violation(use: Use) -> bool:
    value = use.check.no_grad_set
    return value is not None and value.form == "collection" and not use.check.malformed and not use.exemption


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(is_violation):
        op_type = uses[0].check.op_type
        if op_type is None:
            message = "`no_grad_set` must be None: the op cannot be determined, so it is on no whitelist"
            help = "pass None; or, if the op is whitelisted, set `self.op_type` to a value that the source spells out"
        else:
            message = f"`no_grad_set` must be None: `{op_type}` is not on the whitelist"
            help = _help(uses, op_type)
        yield at_call(RULE, uses, message, help)


def _help(uses: list[Use], op_type: str) -> str:
    excluded = fates(uses)
    ask = f"ask for `{op_type}` to be whitelisted"
    if not excluded:
        is_known = all(use.check.names_are_known for use in uses)
        return "this set excludes no input, so pass None" if is_known else f"pass None and check every input, or {ask}"
    if all(fate is Fate.NO_GRADIENT for fate in excluded.values()):
        return f"pass None: there is no gradient for {quoted(excluded)} to exclude"
    if all(fate.is_harmless for fate in excluded.values()):
        checked = [name for name, fate in excluded.items() if fate is Fate.CHECKED]
        return f"pass None, or keep this test and {ask}: another test checks {quoted(checked)}"
    return (
        f"pass None and check {quoted(name for name, fate in excluded.items() if not fate.is_harmless)} too, or {ask}"
    )

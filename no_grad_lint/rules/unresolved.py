from collections.abc import Iterator
from dataclasses import replace

from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.rules.evidence import Evidence, Use, at_call, at_place

RULE = RuleInfo(
    "NG008",
    "unresolved",
    "warning",
    title="a call cannot be judged",
    what="The value of `no_grad_set` cannot be determined and the op is not exempt; or a limit stopped the analysis; "
    "or a method passes a set and belongs to no test class in the paths given.",
    why="The linter does not guess, and does not pass in silence what it could not judge.",
    example='import os\n\nself.check_grad(["X"], "Out", no_grad_set=os.environ.get("FROZEN"))',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Spell the value out in the source. For a mixin, lint its subclasses in the same run.",
)


def _is_undetermined(use: Use) -> bool:
    value = use.check.no_grad_set
    return value is not None and value.form == "unknown" and not use.check.malformed and not use.exemption


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(_is_undetermined):
        reason = uses[0].check.no_grad_set and uses[0].check.no_grad_set.reason
        message = f"cannot tell whether `no_grad_set` is None: it depends on {reason}"
        yield at_call(RULE, uses, message, "pass None, or a value that the source spells out")
    for path, facts in evidence.facts.items():
        for limit in facts.limits:
            message = f"the analysis stopped here, so checks may have been missed: {limit.text}"
            yield at_place(RULE, path, limit.span, message, "simplify this code, or move the checks out of it")
    for path, call in evidence.strays:
        message = "this passes a `no_grad_set` but belongs to no test class in the paths given, so its op is not known"
        yield replace(
            at_place(RULE, path, call.span, message, "lint the tests that use it in the same run"), call=call.call
        )

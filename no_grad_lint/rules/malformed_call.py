"""NG007 reports a `no_grad_set` that is a string, or a Paddle `Place` that shifts the arguments of `check_grad`."""

from collections.abc import Iterator

from no_grad_lint.evidence.findings import finding_at_call
from no_grad_lint.evidence.spelling import miswritten_word, spelling_advice_or
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.findings import Finding, RuleInfo

RULE = RuleInfo(
    "NG007",
    "malformed-call",
    "error",
    title="the set is a string, or the arguments shift",
    what="`no_grad_set` is a bare string, or a place passed to `check_grad` shifts the arguments. Reported in place "
    "of NG001 to NG005.",
    why='`("Y")` is a string, not a tuple, and the harness raises TypeError on it. `check_grad` takes no place, so '
    "with one the output's name ends up as `no_grad_set`.",
    example='self.check_grad(["X"], "Out", no_grad_set=("Y"))',
    instead='self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    remedy="Write a set, or call `check_grad_with_place`. `check --fix` rewrites a bare string that is an input.",
)


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(lambda use: use.check.malformed):
        grad_check = uses[0].check
        if grad_check.shifted:
            message = "`check_grad` takes no place, so the arguments shift and the output becomes `no_grad_set`"
            help = "call `check_grad_with_place`, or drop the place"
        else:
            word = miswritten_word(grad_check)
            message = f'`no_grad_set` is the string "{word}", not a set of names'
            if word in grad_check.outputs:
                help = "that is an output: if the first argument is a place, call `check_grad_with_place`"
            else:
                help = spelling_advice_or(uses, f'write {{"{word}"}}')
        yield finding_at_call(RULE, uses, message, help)

from collections.abc import Iterator

from no_grad_lint.evidence.spelling import advice_or
from no_grad_lint.evidence.uses import Evidence, at_call
from no_grad_lint.model.facts import GradCheck
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted
from no_grad_lint.rules.covers_all_inputs import inputs_left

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


def overlap(check: GradCheck) -> set[str]:
    return set(check.named).intersection(check.checked or ())


def check(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(lambda use: overlap(use.check) and inputs_left(use.check) != []):
        names = {name for use in uses for name in overlap(use.check)}
        verb, them = ("is", "it") if len(names) == 1 else ("are", "them")
        message = f"{quoted(names)} {verb} both checked and excluded, so a wrong gradient passes"
        help = f"take {them} out of `no_grad_set` to check {them}, or out of `inputs_to_check` to exclude {them}"
        yield at_call(RULE, uses, message, advice_or(uses, help))

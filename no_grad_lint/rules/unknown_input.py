from collections import defaultdict
from collections.abc import Iterator

from no_grad_lint.evidence.spelling import advice_or
from no_grad_lint.evidence.uses import Evidence, Use, at_call
from no_grad_lint.model.facts import GradCheck, Span
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import did_you_mean, quoted

RULE = RuleInfo(
    "NG004",
    "unknown-input",
    "warning",
    title="a name in the set is no input",
    what="A name in `no_grad_set` is no input, no sub-name of a list input and no output, in any class that reaches "
    "the call.",
    why="The harness passes over such a name in silence, so the test does not exclude what it seems to. The usual "
    'cause is `set("Filter")`, which is a set of six letters.',
    example='self.check_grad(["X"], "Out", no_grad_set=set("Filter"))',
    instead='self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    remedy="Spell the name as `self.inputs` does. `check --fix` rewrites a set of letters whose word is an input.",
)


def _input_names(check: GradCheck) -> set[str]:
    return {name for each in check.inputs or () for name in (each.name, *each.variables)}


def check(evidence: Evidence) -> Iterator[Finding]:
    known: defaultdict[Span, set[str]] = defaultdict(set)  # to any class that reaches the call, whatever its op
    incomplete = set()
    for use in evidence.distinct_sets:
        known[use.check.span].update(_input_names(use.check), use.check.outputs)
        if not use.check.inputs_are_known:
            incomplete.add(use.check.span)

    def unknown(use: Use) -> set[str]:
        is_sure = use.check.span not in incomplete or _word(use)
        return set(use.check.named) - known[use.check.span] if is_sure else set()

    for uses in evidence.calls_where(unknown):
        inputs = {name for use in uses for name in _input_names(use.check)}
        yield _describe(uses, {name for use in uses for name in unknown(use)}, inputs)


def _word(use: Use) -> str | None:
    return use.check.no_grad_set.word if use.check.no_grad_set else None


def _describe(uses: list[Use], unknown: set[str], inputs: set[str]) -> Finding:
    if word := _word(uses[0]):
        effect = (
            "excludes no input"
            if not uses[0].check.excluded or not inputs
            else f"excludes only {quoted(uses[0].check.excluded)}"
        )
        message = f'`no_grad_set` holds the letters of "{word}", so it {effect}'
        if word in inputs or not inputs:
            return at_call(RULE, uses, message, advice_or(uses, f'write {{"{word}"}}'))
    else:
        message = f"{quoted(unknown)} {'is no input' if len(unknown) == 1 else 'are no inputs'} of this test"
    nearest = did_you_mean(word or min(unknown), inputs)
    help = f"did you mean `{nearest}`?" if nearest else f"the inputs are {quoted(inputs) or 'none'}"
    return at_call(RULE, uses, message, f"`{word}` is no input either; {help}" if word else help)

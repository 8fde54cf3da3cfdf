"""NG004 reports a name in a set that is none of the test's inputs."""

from collections import defaultdict
from collections.abc import Iterator

from no_grad_lint.evidence.findings import finding_at_call
from no_grad_lint.evidence.spelling import miswritten_word, spelling_advice_or
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.code_spans import code_span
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


def check(evidence: Evidence) -> Iterator[Finding]:
    # A name is known at a call if any class that reaches the call has it, whatever the class's op.
    known_names: defaultdict[Span, set[str]] = defaultdict(set)
    calls_with_undetermined_inputs = set()
    for use in evidence.distinct_set_uses:
        known_names[use.check.span].update(_input_names(use.check), use.check.outputs)
        if not use.check.inputs_are_known:
            calls_with_undetermined_inputs.add(use.check.span)

    def unknown_names(use: Use) -> set[str]:
        """Return the names in a use's set that are no input or output of any class that makes the call."""
        # An undetermined input may have any name, but the letters of a word are a mistake whatever the inputs are.
        if use.check.span in calls_with_undetermined_inputs and not miswritten_word(use.check):
            return set()
        return set(use.check.named) - known_names[use.check.span]

    for uses in evidence.calls_where(unknown_names):
        inputs = {name for use in uses for name in _input_names(use.check)}
        if word := miswritten_word(uses[0].check):
            yield _report_letters(uses, word, inputs)
        else:
            names = {name for use in uses for name in unknown_names(use)}
            yield _report_names(uses, names, inputs)


def _input_names(check: GradCheck) -> set[str]:
    """Return the names of a check's inputs, with the sub-names of its list inputs."""
    names = set()
    for op_input in check.inputs or ():
        names.add(op_input.name)
        names.update(op_input.variables)
    return names


def _report_letters(uses: list[Use], word: str, inputs: set[str]) -> Finding:
    """Return the finding for a word that `set()` split into letters."""
    excluded = uses[0].check.excluded
    effect = f"excludes only {quoted(excluded)}" if excluded and inputs else "excludes no input"
    message = f'`no_grad_set` holds the letters of "{word}", so it {effect}'
    if word in inputs or not inputs:
        help = spelling_advice_or(uses, f'write {{"{word}"}}')
    else:
        help = f"{code_span(word)} is no input either; {_suggest_input(word, inputs)}"
    return finding_at_call(RULE, uses, message, help)


def _report_names(uses: list[Use], unknown_names: set[str], inputs: set[str]) -> Finding:
    """Return the finding for names that are none of the test's inputs."""
    predicate = "is no input" if len(unknown_names) == 1 else "are no inputs"
    message = f"{quoted(unknown_names)} {predicate} of this test"
    return finding_at_call(RULE, uses, message, _suggest_input(min(unknown_names), inputs))


def _suggest_input(name: str, inputs: set[str]) -> str:
    """Return a hint that names the input nearest to an unknown name, or all the inputs if none is near."""
    if nearest := did_you_mean(name, inputs):
        return f"did you mean {code_span(nearest)}?"
    if inputs:
        return f"the inputs are {quoted(inputs)}"
    return "the inputs are none"

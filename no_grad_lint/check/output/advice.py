"""Puts guidance into words: what a user can do about an op that needs the whitelist."""

from __future__ import annotations

import os
from collections.abc import Iterator

from no_grad_lint.check.guidance import Guidance
from no_grad_lint.check.output.phrases import class_names, describe_missing_comma
from no_grad_lint.check.result import CheckResult, Comparison
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import listing, quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.project.whitelists import WHITELIST_FILE
from no_grad_lint.report.blocks import Code
from no_grad_lint.report.phrases import command_line, path_argument, place
from no_grad_lint.rules import not_none

_MAX_TESTS_IN_COMMAND = 3


def advice_lines(guidance: Guidance, since: Comparison | None) -> Iterator[str | Code]:
    """Yield the steps for one op: the remedies that need no approval first, and the next command last."""
    whitelist = guidance.whitelist
    evidence = guidance.evidence
    if joined_entry := whitelist.joined_entries.get(guidance.op_type):
        yield f"It was meant to be listed, but {describe_missing_comma(whitelist, joined_entry)}. Add the comma."
    else:
        unchecked = [name for name, status in evidence.excluded.items() if not status.is_harmless]
        inputs = f"{quoted(unchecked)} too" if unchecked else "every input"
        yield f"Either pass no_grad_set=None and check {inputs}; that needs no approval."
        if replacement := guidance.replacement:
            call = verbatim(place(replacement.call))
            yield f"Or freeze each input in turn, which needs none either. Replace such a call, as at {call}, with:"
            yield Code(replacement.code)
            yield "For that, install no-grad-lint where the tests run, with `pip install --no-deps`."
        yield _whitelisting_step(guidance)
    yield f"Who approves: {guidance.approvers.describe()}."
    if evidence.is_harmless:
        yield f"For the request: {evidence.describe()}, so this is a good candidate for approval."
    else:
        yield f"For the request: {evidence.describe()}."
    yield f"Then run: {code_span(_recheck_command(guidance, since))}"


def message_with_advice(result: CheckResult, finding: Finding) -> Iterator[str]:
    """Yield a finding's message, classes, help and guidance, for formats that show each finding on its own."""
    yield finding.message
    if finding.classes:
        yield f"op: {finding.op_type or 'undetermined'}; classes: {listing(class_names(finding), most=4)}"
    yield f"help: {finding.help}"
    if finding.rule is not_none.RULE:
        for guidance in result.guidance_by_op.get(finding.op_type, ()):
            for line in advice_lines(guidance, result.since):
                yield line if isinstance(line, str) else line.text


def _whitelisting_step(guidance: Guidance) -> str:
    """Say how to put the op on the whitelist."""
    whitelist = guidance.whitelist
    if guidance.list_name is None:
        prerequisite = guidance.evidence.remedy or "make each set name inputs that another test checks"
        opening = f"Or, as {TEMPORARY_LIST} is closed, first {prerequisite}; then"
        list_name = whitelist.spelling(PERMANENT_LIST)
    else:
        opening = "Or"
        list_name = guidance.list_name
    line = code_span(guidance.line)
    if whitelist.is_bundled:
        return (
            f"{opening} start the project's own whitelist, since the bundled one is in use: "
            f"copy {verbatim(whitelist.path)} to white_list/{WHITELIST_FILE}, and add this line to {list_name}: {line}"
        )
    return f"{opening} add this line to {list_name} in {verbatim(whitelist.shown_path)}: {line}"


def _recheck_command(guidance: Guidance, since: Comparison | None) -> str:
    """Return the command that checks the op's tests again, or their common folder if they are many."""
    arguments = ["check"]
    if since:
        arguments += ["--since", since.revision]
    if guidance.whitelist_is_named:
        arguments += ["--whitelist", guidance.whitelist.shown_path]
    if len(guidance.tests) <= _MAX_TESTS_IN_COMMAND:
        arguments += map(path_argument, guidance.tests)
    else:
        arguments.append(path_argument(os.path.commonpath(guidance.tests)))
    return command_line(arguments)

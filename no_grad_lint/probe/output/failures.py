"""Words what the probe's formats say of a failure."""

from __future__ import annotations

import re
from collections.abc import Iterable

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.reasons import explain_inconclusive
from no_grad_lint.gradcheck.trials import Trial
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.paddle.harness import DERIVATIVES, PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.probe.results import CheckChange, ProbeResult, Run, Script
from no_grad_lint.probe.runner.messages import CPU, HarnessCall
from no_grad_lint.probe.targets import ApiTarget
from no_grad_lint.report.phrases import command_line, path_argument
from no_grad_lint.source.files import relative

PAST_TENSE = {"exclude": "excluded", "check": "checked"}  # of a change's action


def describe_verdict(verdict: str) -> str:
    """Return a verdict in the words of the reports that people read."""
    if verdict == "baseline-failed":
        return "fails as written"
    return verdict.replace("-", " ")


def describe_attempt(run: Run) -> str:
    """Say what a run tried, as in "Y excluded" or "as written"."""
    if run.trial:
        attempt = str(run.trial)
        if run.device != CPU:
            attempt += f" in {run.dtype}"
        if run.variant:
            attempt += f" [{run.variant}]"
        return attempt
    if run.change is None:
        return "as written"
    return f"{run.change.input} {PAST_TENSE[run.change.action]}"


def describe_subject(run: Run) -> str:
    """Name a failure's op and what sets it off, as in "`prod` (zeros: X has some zeros)"."""
    if run.trial is None:
        trigger = describe_attempt(run)
    else:
        is_complex = (run.dtype or "").startswith("complex") and run.kind != "complex"
        order = DERIVATIVES[run.trial.order] if run.trial.order > 1 else None
        parts = [order, run.variant, "complex inputs" if is_complex else None, _describe_condition(run.trial)]
        trigger = "; ".join(filter(None, parts)) or "as written"
    return f"{code_span(run.target.op_type)} ({verbatim(trigger)})"


def describe_cause(run: Run) -> str:
    """Return a failure's cause, or nothing if its verdict and its subject say as much."""
    cause = re.sub(r" at \w+ order$", "", run.outcome.cause)  # which the subject says
    return "" if cause.removeprefix("a ") == describe_verdict(run.outcome.verdict) else cause


def _describe_condition(trial: Trial) -> str:
    if trial.trainable and len(trial.frozen) > len(trial.trainable) + 1:
        return f"all but {', '.join(trial.trainable)} frozen"
    return trial.condition


def describe_detail(outcome: Outcome) -> str:
    """Return what there is to say of an outcome. For an inconclusive one, that is why, in whole sentences."""
    return explain_inconclusive(outcome.detail) if outcome.verdict == "inconclusive" else outcome.detail


def script_of(result: ProbeResult, runs: Iterable[Run]) -> Script | str:
    """Return a script that shows one of some failures, or else why there is none."""
    tried = [result.scripts[run] for run in runs if run in result.scripts]
    return max(tried, key=lambda script: isinstance(script, Script), default="none was sought")


def distinct_attempts(runs: Iterable[Run]) -> list[str]:
    """Return what the runs tried, each once and in backticks."""
    return [code_span(attempt) for attempt in dict.fromkeys(map(describe_attempt, runs))]


def node_id(run: Run) -> str:
    """Return a run's test class as pytest names it: `path::Class`. An example is named after its function."""
    if isinstance(run.target, ApiTarget):
        return f"the example of {run.target.op_type}"
    return f"{relative(run.target.path)}::{run.class_name}"


def repeat_command(result: ProbeResult, run: Run) -> str:
    """Return the command that repeats one run."""
    if isinstance(run.target, ApiTarget):
        arguments = ["probe", "--api", run.target.op_type]
    else:
        arguments = ["probe", path_argument(run.target.path), "--op", run.target.op_type, "--class", run.class_name]
        if run.trial and not run.variant:
            arguments.append("--jacobian")
    if run.kind:
        arguments += ["--vary", "--kind", run.kind]
    if run.trial:
        arguments += ["--trial", run.trial.name]
    if run.device != CPU:
        arguments += ["--device", run.device]
    if run.change:
        arguments += ["--input", run.change.input]
    if run.outcome.verdict == "timeout":
        arguments += ["--timeout", f"{result.timeout:g}"]
    arguments += ["--python", result.python]
    return command_line(arguments)


def regression_test(result: ProbeResult, run: Run) -> str | None:
    """Return the source of a test that fails as the run did, or None if there is none."""
    if run.call is not None and run.change is not None:
        return _check_grad_test(run.call, run.change)
    for script in result.written_scripts:
        if script.run is run:
            return script.regression_test
    return None


def _check_grad_test(call: HarnessCall, change: CheckChange) -> str:
    """Return the source of a test class that makes this call of `check_grad`.

    The test gets a class of its own, since a new method would run in every subclass too, whatever inputs those have.
    """
    arguments = [f"{call.checked!r},", f"{call.outputs},"]
    if call.excluded:
        excluded = ", ".join(map(repr, call.excluded))
        arguments.append(f"no_grad_set={{{excluded}}},")
    for keyword, value in call.literals.items():
        arguments.append(f"{keyword}={value},")
    for keyword in call.others:
        arguments.append(f"# {keyword}: as in {change.test}, for these inputs")

    preposition = "without" if change.action == "exclude" else "with"
    words = [preposition, *re.findall(r"[^\W_]+", change.input)]
    class_suffix = "".join(word[0].upper() + word[1:] for word in words)
    method_suffix = "_".join(words).lower()
    base = call.base
    lines = [
        f"class {base}{class_suffix}({base}):",
        f"    def test_check_grad_{method_suffix}(self):",
        "        self.check_grad(",
        *(f"            {argument}" for argument in arguments),
        "        )",
    ]
    return "\n".join(lines)


def describe_approval(run: Run) -> str:
    """Say whether a run's regression test needs a whitelist entry, and if so how to get one."""
    if isinstance(run.target, ApiTarget) or not run.call or not run.call.excluded:
        return "It passes no `no_grad_set`, so it needs no approval."
    policy = run.target.policy
    whitelist = policy.whitelist
    op_type = run.target.op_type
    if op_type in whitelist.lists:
        return f"It needs no approval: {code_span(op_type)} is on {whitelist.spelling(whitelist.lists[op_type])}."

    hides_gradient = not run.never_checked.isdisjoint(run.call.excluded)
    recommended_list = TEMPORARY_LIST if hides_gradient else PERMANENT_LIST
    list_name = whitelist.spelling(recommended_list)
    file = "a whitelist of the project's own" if whitelist.is_bundled else verbatim(whitelist.shown_path)
    line = code_span(f"{op_type!r},")
    return f"It needs approval: add {line} to {list_name} in {file}. Who approves: {policy.approvers.describe()}."

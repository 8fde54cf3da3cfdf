"""What the probe's formats say of a failure."""

from __future__ import annotations

import re
import shlex

from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.probe.results import ProbeResult, Run
from no_grad_lint.source.files import relative


def doing(run: Run) -> str:
    if run.trial:
        return str(run.trial)
    if run.variation is None:
        return "as written"
    return f"{run.input} {'excluded' if run.action == 'exclude' else 'checked'}"


def where(run: Run) -> str:
    return f"{relative(run.target.path)}::{run.class_name}"


def command(result: ProbeResult, run: Run) -> str:
    path = relative(run.target.path)
    words = ["no-grad-lint", "probe", f"./{path}" if path.startswith("-") else path]
    words += ["--op", run.target.op_type, "--class", run.class_name]
    words += ["--jacobian", "--trial", run.trial.name] if run.trial else []
    words += ["--input", run.variation.input] if run.variation else []
    words += ["--timeout", f"{result.timeout:g}"] if run.outcome.verdict == "timeout" else []
    return shlex.join([*words, "--python", result.python])


def regression_test(result: ProbeResult, run: Run) -> str | None:
    """A class of its own, since a new method would run in every subclass too, whatever inputs those have."""
    if run.call is None or run.variation is None:
        return next((each.regression_test for each in result.written_scripts if each.run is run), None)
    call, words = run.call, re.findall(r"[^\W_]+", run.variation.input)
    arguments = [f"{call['checked']!r},", f"{call['outputs']},"]
    if call["excluded"]:
        arguments.append(f"no_grad_set={{{', '.join(map(repr, call['excluded']))}}},")
    arguments += [f"{key}={value}," for key, value in call["literals"].items()]
    arguments += [f"# {key}: as in {run.variation.test}, for these inputs" for key in call["others"]]
    words.insert(0, "without" if run.action == "exclude" else "with")
    return "\n".join(
        [
            f"class {call['base']}{''.join(word[0].upper() + word[1:] for word in words)}({call['base']}):",
            f"    def test_check_grad_{'_'.join(words).lower()}(self):",
            "        self.check_grad(",
            *(f"            {each}" for each in arguments),
            "        )",
        ]
    )


def approval(run: Run) -> str:
    policy, op_type = run.target.policy, run.target.op_type
    whitelist = policy.whitelist
    if not (run.call and run.call["excluded"]):
        return "It passes no `no_grad_set`, so it needs no approval."
    if op_type in whitelist.lists:
        return f"It needs no approval: `{op_type}` is on {whitelist.spelling(whitelist.lists[op_type])}."
    list_name = whitelist.spelling(TEMPORARY_LIST if run.never_checked & set(run.call["excluded"]) else PERMANENT_LIST)
    file = "a whitelist of the project's own" if whitelist.is_bundled else whitelist.shown_path
    return (
        f"It needs approval: add `{op_type!r},` to {list_name} in {file}. Who approves: {policy.approvers.describe()}."
    )

"""A probe in every format."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

from no_grad_lint.model.wording import count, listing
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.probe import FAILURES, ProbeResult, Run
from no_grad_lint.probe.plan import Candidate
from no_grad_lint.report.blocks import Block, Code, Heading, Line, Prose, Styled, Table
from no_grad_lint.report.json_format import Json, header, remark
from no_grad_lint.report.phrases import place, whitelist_lines
from no_grad_lint.source.files import relative

_STYLES = {"ok": "green", "skipped": "dim", "baseline-failed": "yellow"}


def render_probe(result: ProbeResult) -> Iterator[Block]:
    by_class: defaultdict[Candidate, list[Run]] = defaultdict(list)
    for run in result.runs:
        by_class[run.candidate].append(run)
    yield Table(["op", "class", "input", "verdict"], [row for runs in by_class.values() for row in _rows(runs)])
    yield []
    for run in result.failures:
        yield from _failure(result, run)
    if remarks := [run for run in result.runs if run.is_flaky or run.verdict in ("baseline-failed", "skipped")]:
        yield Heading("Not findings")
        yield from (
            Prose(f"{_subject(run)} ({_where(run)}): {'' if run.is_flaky else run.verdict + ': '}{run.detail}")
            for run in remarks
        )
        yield []
    yield from ([f"{place(each.span)}: not probed: {each.text}"] for each in result.problems)
    ops = {run.candidate.op_type for run in result.runs if run.variation}
    failing = sorted({run.candidate.op_type for run in result.failures})
    verdict = f"{len(failing)} of {count(len(ops), 'probed op')} failed" + (
        f": {listing(failing, most=50)}." if failing else "."
    )
    yield [(verdict, "bold red" if failing else "bold")]
    yield [
        f"{count(len(result.runs), 'run')}: "
        + ", ".join(f"{times} {name}" for name, times in Counter(run.verdict for run in result.runs).most_common())
        + "."
    ]
    yield from ([line] for line in whitelist_lines(result.whitelists))


def _rows(runs: list[Run]) -> Iterator[Line]:
    """The inputs with the same verdict share a row."""
    inputs: defaultdict[tuple[Styled, str], list[str]] = defaultdict(list)
    for run in runs[1:] or runs:
        verdict = run.verdict + " (flaky)" * run.is_flaky, _STYLES.get(run.verdict, "bold red")
        inputs[verdict, _doing(run)] += [run.variation.input] if run.variation else []
    for index, ((styled, doing), names) in enumerate(inputs.items()):
        candidate = runs[0].candidate
        yield [
            *(["", ""] if index else [candidate.op_type, candidate.class_name]),
            f"{', '.join(names)} {doing}".strip(),
            styled,
        ]


def _doing(run: Run) -> str:
    return "as written" if run.variation is None else "excluded" if run.variation.action == "exclude" else "checked"


def _subject(run: Run) -> str:
    return f"`{run.candidate.op_type}` " + (f"with `{run.variation.input}` " if run.variation else "") + _doing(run)


def _where(run: Run) -> str:
    return f"{relative(run.candidate.path)}::{run.candidate.class_name}"


def _failure(result: ProbeResult, run: Run) -> Iterator[Block]:
    yield Heading(f"{run.verdict}: {_subject(run)}")
    yield Prose(f"Cause: {run.detail}")
    yield Prose("To repeat it:")
    yield Code(_command(result, run), "shell")
    if test := _regression_test(run):
        yield Prose(f"A regression test for {_where(run)}:")
        yield Code(test)
        yield Prose(_approval(run))
    yield []


def _command(result: ProbeResult, run: Run) -> str:
    candidate = run.candidate
    words = [
        "no-grad-lint",
        "probe",
        relative(candidate.path),
        "--op",
        candidate.op_type,
        "--class",
        candidate.class_name,
    ]
    words += ["--input", run.variation.input] if run.variation else []
    words += ["--timeout", f"{result.timeout:g}"] if run.verdict == "timeout" else []
    return shlex.join([*words, "--python", result.python])


def _regression_test(run: Run) -> str | None:
    """None if the run failed before it reached the check."""
    if run.call is None or run.variation is None:
        return None
    call, name = run.call, re.sub(r"\W", "_", run.variation.input.lower())
    arguments = [f"{call['checked']!r},", f"{call['outputs']},"]
    if call["excluded"]:
        arguments.append(f"no_grad_set={{{', '.join(map(repr, call['excluded']))}}},")
    arguments += [f"{key}={value}," for key, value in call["literals"].items()]
    arguments += [f"# {key}: as in {run.variation.test}, for these inputs" for key in call["others"]]
    prefix = "without" if run.variation.action == "exclude" else "with"
    return "\n".join(
        [
            f"def test_check_grad_{prefix}_{name}(self):",
            "    self.check_grad(",
            *(f"        {each}" for each in arguments),
            "    )",
        ]
    )


def _approval(run: Run) -> str:
    policy, op_type = run.candidate.policy, run.candidate.op_type
    whitelist = policy.whitelist
    if not (run.call and run.call["excluded"]):
        return "It passes no `no_grad_set`, so it needs no approval."
    if op_type in whitelist.lists:
        return f"It needs no approval: `{op_type}` is on {whitelist.spelling(whitelist.lists[op_type])}."
    list_name = whitelist.spelling(
        TEMPORARY_LIST if run.candidate.unchecked & set(run.call["excluded"]) else PERMANENT_LIST
    )
    file = "a whitelist of the project's own" if whitelist.is_bundled else whitelist.shown_path
    return (
        f"It needs approval: add `{op_type!r},` to {list_name} in {file}. Who approves: {policy.approvers.describe()}."
    )


def probe_document(result: ProbeResult) -> Json:
    return header(result.whitelists) | {
        "summary": dict(Counter(run.verdict for run in result.runs)),
        "results": [_result(result, run) for run in result.runs],
        "problems": [remark(each) for each in result.problems],
    }


def _result(result: ProbeResult, run: Run) -> Json:
    described = {
        "path": relative(run.candidate.path),
        "class": run.candidate.class_name,
        "op_type": run.candidate.op_type,
        "input": run.variation and run.variation.input,
        "action": run.variation and run.variation.action,
        "verdict": run.verdict,
        "detail": run.detail,
        "flaky": run.is_flaky,
    }
    if run.verdict not in FAILURES:
        return described
    return described | {
        "command": _command(result, run),
        "regression_test": _regression_test(run),
        "approval": _approval(run),
    }

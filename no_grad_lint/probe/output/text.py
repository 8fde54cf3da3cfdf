"""A probe, for people."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from no_grad_lint.check.output.phrases import whitelist_lines
from no_grad_lint.gradcheck.outcomes import FAILURES, ORDERS
from no_grad_lint.model.wording import count, listing
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import approval, command, doing, regression_test, where
from no_grad_lint.probe.output.issues import IssuePaths
from no_grad_lint.probe.results import Fault, Probed, ProbeResult, Run
from no_grad_lint.report.blocks import Block, Code, Heading, Line, Prose, Styled, Table
from no_grad_lint.report.phrases import place
from no_grad_lint.source.files import relative

# From the worst to the least.
_STYLES = dict.fromkeys(FAILURES, "bold red") | {
    "baseline-failed": "yellow",
    "inconclusive": "yellow",
    "ok": "green",
    "unsupported": "dim",
    "skipped": "dim",
}
_ALL = 10_000


def render_probe(result: ProbeResult, known: Known, files: Mapping[Fault, IssuePaths]) -> Iterator[Block]:
    if probed := [each for each in result.probed if each.classes_tried]:
        yield _trial_table(probed) if result.is_jacobian else _input_table(probed)
        yield []
    new = [fault for fault in result.faults if not all(map(known.covers, fault.runs))]
    for fault in new:
        yield from _fault(result, fault, known, files.get(fault))
    old = [f"`{fault.op_type}`: {fault.cause}" for fault in result.faults if fault not in new]
    broken = [run for run in result.runs if run.in_gradient]
    yield from _section("Known failures", old)
    yield from _section("Fixed", _by_op((run, doing(run)) for run in known.fixed(result.runs)))
    yield from _section("Tests that fail as written, in a gradient kernel", map(_as_written, broken))
    yield from _section("Not findings", _remarks(result))
    yield from _section("Left out", _left_out(result))
    yield from ([f"{place(each.span)}: not probed: {each.text}"] for each in result.problems)
    yield from _summary(result, new, broken)
    yield from ([line] for line in whitelist_lines(result.whitelists))


def _section(title: str, items: Iterable[str]) -> Iterator[Block]:
    if lines := list(items):
        yield Heading(title)
        yield from map(Prose, lines)
        yield []


def _trial_table(probed: list[Probed]) -> Table:
    """A cell has the worst verdict of a trial, over all classes."""
    trials = list(dict.fromkeys(run.trial.name for each in probed for run in each.runs if run.trial))
    trials.sort(key=list(ORDERS).index)
    rows: list[Line] = []
    for each in probed:
        verdicts = [
            {run.outcome.verdict for run in each.runs if run.trial and run.trial.name == name} for name in trials
        ]
        worst = [next((verdict for verdict in _STYLES if verdict in found), "") for found in verdicts]
        rows.append([each.target.op_type, _tried(each), *((verdict, _STYLES.get(verdict, "")) for verdict in worst)])
    return Table(["op", "classes", *trials], rows)


def _input_table(probed: list[Probed]) -> Table:
    """The inputs of a class that have the same verdict share a row."""
    rows: list[Line] = []
    for each in probed:
        inputs: defaultdict[tuple[str, str, Styled], list[str]] = defaultdict(list)
        for run in each.runs:
            if run.variation:
                verdict = run.outcome.verdict + " (flaky)" * run.outcome.is_flaky, _STYLES[run.outcome.verdict]
                inputs[run.class_name, doing(run).rpartition(" ")[2], verdict].append(run.variation.input)
        lead, previous = [each.target.op_type, _tried(each)], None
        for (name, action, styled), names in inputs.items():
            rows.append([*lead, "" if name == previous else name, f"{', '.join(names)} {action}", styled])
            lead, previous = ["", ""], name
    return Table(["op", "classes", "class", "input", "verdict"], rows)


def _tried(probed: Probed) -> str:
    return f"{probed.classes_tried} of {len(probed.target.classes)}"


def _fault(result: ProbeResult, fault: Fault, known: Known, files: IssuePaths | None) -> Iterator[Block]:
    runs = [run for run in fault.runs if not known.covers(run)]
    run, classes = runs[0], {where(each) for each in runs}
    yield Heading(f"{run.outcome.verdict}: `{fault.op_type}`: {fault.cause}")
    others = f" and {count(len(classes) - 1, 'other class', 'other classes')}" if len(classes) > 1 else ""
    ways = listing((f"`{each}`" for each in dict.fromkeys(map(doing, runs))), most=4)
    yield Prose(f"With {ways}, in {where(run)}{others}.")
    if run.outcome.detail != fault.cause:
        yield Prose(f"Cause: {run.outcome.detail}")
    yield Prose("To repeat it:")
    yield Code(command(result, run), "shell")
    if run.variation and (test := regression_test(result, run)):
        yield Prose("A regression test, to follow the file's other classes:")
        yield Code(test)
        yield Prose(approval(run))
    if files:
        script = f"the script is {files.script}" if files.script else f"there is no script, as {result.scripts[fault]}"
        yield Prose(f"The text for an issue is {files.issue}; {script}.")
    yield []


def _by_op(notes: Iterable[tuple[Run, str]]) -> Iterator[str]:
    by_op: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for run, note in notes:
        by_op[run.target.op_type][note] = None
    return (f"`{op_type}`: {'; '.join(found)}" for op_type, found in by_op.items())


def _as_written(run: Run) -> str:
    outcome = run.outcome
    kernel = f" (in {outcome.kernel})" if outcome.kernel and outcome.kernel not in outcome.detail else ""
    return f"`{run.target.op_type}` ({where(run)}): {outcome.detail}{kernel}"


def _remarks(result: ProbeResult) -> Iterator[str]:
    """One for each op and reason. An op that is left out has its reason there."""
    alike: defaultdict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for run in result.runs:
        outcome = run.outcome
        is_expected = outcome.verdict == "unsupported" or (run.trial and outcome.verdict == "skipped")
        if (
            outcome.detail
            and not (outcome.failed or is_expected or run.in_gradient)
            and run.target.op_type in result.ops
        ):
            alike[run.target.op_type, outcome.verdict, re.split(r", at |\d", outcome.detail)[0]].append(run)
    for (op_type, verdict, _), (run, *more) in alike.items():
        others = f", and {count(len(more), 'more run')}" if more else ""
        yield f"`{op_type}` ({where(run)}, {doing(run)}{others}): {verdict}: {run.outcome.detail}"


def _left_out(result: ProbeResult) -> Iterator[str]:
    ops: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in result.left_out:
        ops[each.reason][each.op_type or relative(each.path)] = None
    for reason, names in sorted(ops.items(), key=lambda pair: len(pair[1])):
        yield f"{listing(sorted(names), most=_ALL)}: {reason}"


def _summary(result: ProbeResult, new: list[Fault], broken: list[Run]) -> Iterator[Line]:
    failing, new_ops = ({fault.op_type for fault in faults} for faults in (result.faults, new))
    verdict = f"{len(failing)} of {count(len(result.ops), 'probed op')} failed"
    if new != result.faults:
        verdict += f", {len(new_ops) or 'none'} in a new way"
    yield [(verdict + (f": {listing(sorted(new_ops), most=50)}." if new else "."), "bold red" if new else "bold")]
    if broken:
        ops = listing(sorted({run.target.op_type for run in broken}), most=50)
        yield [(f"Failing as written, in a gradient kernel: {ops}.", "bold yellow")]
    tried, total = (
        sum(each.classes_tried for each in result.probed),
        sum(len(each.target.classes) for each in result.probed),
    )
    left_out = count(len({each.op_type for each in result.left_out}), "op")
    yield [f"Tried {tried:,} of {count(total, 'class', 'classes')}; {left_out} left out."]
    if result.runs:
        verdicts = Counter(run.outcome.verdict for run in result.runs).most_common()
        paddle = f" on Paddle {result.paddle_version}" if result.paddle_version else ""
        yield [
            f"{count(len(result.runs), 'run')}{paddle}: {', '.join(f'{times:,} {name}' for name, times in verdicts)}."
        ]

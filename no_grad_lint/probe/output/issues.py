"""Writes, for each fault, its script and the text for an issue."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing
from no_grad_lint.probe.faults import Fault, group_faults
from no_grad_lint.probe.kernels import kernel_sources
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import (
    describe_approval,
    describe_subject,
    distinct_attempts,
    node_id,
    regression_test,
    repeat_command,
    script_of,
)
from no_grad_lint.probe.results import ProbeResult, Run, Script
from no_grad_lint.probe.runner.messages import CPU
from no_grad_lint.report.blocks import Block, Code, Heading, Prose
from no_grad_lint.report.markdown import to_markdown
from no_grad_lint.source.writing import write_new_files


class IssuePaths(NamedTuple):
    """The files that were written for one fault."""

    issue: str
    script: str | None


def require_folder(folder: str) -> None:
    """Make the folder of `--repro`, or raise `LintError`. Call this first, so that a long probe is not wasted."""
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise LintError(f"cannot make the folder {folder}, given as --repro: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise LintError(f"cannot write to the folder {folder}, given as --repro")


def write_issues(result: ProbeResult, known: Known, folder: str) -> dict[Fault, IssuePaths]:
    """Write each fault's issue, and its script if it has one, and return their paths."""
    issue_paths: dict[Fault, IssuePaths] = {}
    taken_stems: set[str] = set()
    for fault in group_faults(result.runs):
        fault = replace(fault, runs=fault.shown_runs(known))
        script = script_of(result, fault.runs)
        texts_by_suffix = {".md": to_markdown(_render_issue(result, fault, script))}
        if isinstance(script, Script):
            texts_by_suffix[".py"] = script.text
        stem = write_new_files(os.path.join(folder, _file_stem(fault)), texts_by_suffix, taken_stems)
        taken_stems.add(stem)
        script_path = f"{stem}.py" if isinstance(script, Script) else None
        issue_paths[fault] = IssuePaths(f"{stem}.md", script_path)
    return issue_paths


def _file_stem(fault: Fault) -> str:
    """Return the name of a fault's files, without a suffix.

    It has a hyphen, so that a script is never imported in place of a module, as that of the op `select` would be.
    """
    run = fault.runs[0]
    attempt = run.trial.name if run.trial else run.action
    return re.sub(r"[^\w-]", "_", f"{fault.op_type}-{attempt}-{run.outcome.verdict}")


def _render_issue(result: ProbeResult, fault: Fault, script: Script | str) -> Iterator[Block]:
    """Yield the text for an issue. If there is no script, `script` is the reason."""
    if isinstance(script, Script):
        run = script.run
        kernel = fault.kernel or script.outcome.kernel
    else:
        run = fault.runs[0]
        kernel = fault.kernel
    yield Heading(f"{describe_subject(run)}: {run.outcome.cause}")
    yield Prose(f"Paddle: {result.paddle_version or 'not found'}")
    if run.device != CPU:
        yield Prose(f"Device: {verbatim(run.device)}")
    if kernel:
        yield Prose(f"Kernel: {code_span(kernel)}")
    # A wrong value leaves no stack, so the kernel is sought under the op's name.
    if run.device == CPU and (sources := kernel_sources(kernel or _gradient_op_name(fault, run), run.target.path)):
        yield Prose(f"Source: {listing(map(code_span, sources))}")
    yield Prose(f"Seen with: {listing(distinct_attempts(fault.runs))}")
    classes = dict.fromkeys(map(node_id, fault.runs))
    yield Prose(f"Seen in: {listing(map(code_span, classes))}")
    yield Prose(f"With the test's inputs: {run.outcome.detail}")

    yield Heading("To reproduce")
    if isinstance(script, Script):
        yield from _render_script(script)
    else:
        yield [f"There is no standalone script, as {script}. In the tree:"]
        yield Code(repeat_command(result, run), "shell")

    if test := regression_test(result, run):
        yield Heading("A regression test")
        yield Code(test.rstrip())
        yield [describe_approval(run)]


def _gradient_op_name(fault: Fault, run: Run) -> str:
    """Return Paddle's name for the op that computes the derivative that a run tried."""
    return fault.op_type + ("_grad", "_double_grad", "_triple_grad")[run.trial.order - 1 if run.trial else 0]


def _render_script(script: Script) -> Iterator[Block]:
    if not script.is_public:
        yield ["The test reaches the op through `_C_ops`, and no public function was found that fails the same way."]
    yield Code(script.text.rstrip())
    yield ["It ends with:"]
    yield Code(script.outcome.detail, "text")

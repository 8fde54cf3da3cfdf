"""Writes, for each fault, its script and the text for an issue."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing
from no_grad_lint.probe.kernels import kernel_sources
from no_grad_lint.probe.output.failures import approval, command, doing, regression_test, where
from no_grad_lint.probe.results import Fault, ProbeResult, Script
from no_grad_lint.report.blocks import Block, Code, Heading, Prose
from no_grad_lint.report.markdown import to_markdown
from no_grad_lint.source.writing import write_new_files


class IssuePaths(NamedTuple):
    issue: str
    script: str | None


def require_folder(folder: str) -> None:
    """Before the probe, which may be long."""
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise LintError(f"cannot make the folder {folder}, given as --repro: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise LintError(f"cannot write to the folder {folder}, given as --repro")


def write_issues(result: ProbeResult, folder: str) -> dict[Fault, IssuePaths]:
    """A name has a hyphen, so that no script can be imported in place of a module, such as its neighbour `select`."""
    written: dict[Fault, IssuePaths] = {}
    taken: set[str] = set()
    for fault in result.faults:
        first, script = fault.runs[0], result.scripts[fault]
        words = (fault.op_type, first.trial.name if first.trial else str(first.action), first.outcome.verdict)
        texts = {".md": to_markdown(_issue(result, fault, script))}
        if isinstance(script, Script):
            texts[".py"] = script.text
        stem = write_new_files(os.path.join(folder, re.sub(r"[^\w-]", "_", "-".join(words))), texts, taken)
        taken.add(stem)
        written[fault] = IssuePaths(f"{stem}.md", f"{stem}.py" if ".py" in texts else None)
    return written


def _issue(result: ProbeResult, fault: Fault, script: Script | str) -> Iterator[Block]:
    run = script.run if isinstance(script, Script) else fault.runs[0]
    kernel = fault.kernel or (script.outcome.kernel if isinstance(script, Script) else None)
    yield Heading(f"`{fault.op_type}`: {fault.cause}, with {doing(run)}")
    yield Prose(f"Paddle: {result.paddle_version or 'not found'}")
    if kernel:
        yield Prose(f"Kernel: `{kernel}`")
    # A wrong value leaves no stack, so the kernel is sought under the op's name.
    named = fault.op_type + ("_double_grad" if run.trial and run.trial.order == 2 else "_grad")
    if sources := kernel_sources(kernel or named, run.target.path):
        yield Prose(f"Source: {listing(f'`{each}`' for each in sources)}")
    yield Prose(f"Seen with: {listing(f'`{each}`' for each in dict.fromkeys(map(doing, fault.runs)))}")
    yield Prose(f"Seen in: {listing(f'`{each}`' for each in dict.fromkeys(map(where, fault.runs)))}")
    yield Prose(f"With the test's inputs: {run.outcome.detail}")
    yield Heading("To reproduce")
    if isinstance(script, Script):
        if not script.is_public:
            yield [
                "The test reaches the op through `_C_ops`, and no public function was found that fails the same way."
            ]
        yield Code(script.text.rstrip())
        yield ["It ends with:"]
        yield Code(script.outcome.detail, "text")
    else:
        yield [f"There is no standalone script, as {script}. In the tree:"]
        yield Code(command(result, run), "shell")
    if test := regression_test(result, run):
        yield Heading("A regression test")
        yield Code(test.rstrip())
        yield [approval(run)]

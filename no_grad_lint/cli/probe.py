"""The `probe` command."""

from __future__ import annotations

import contextlib
import math
import re
import signal
from collections.abc import Iterator
from typing import Any

import click

from no_grad_lint.cli.options import format_option, project_options
from no_grad_lint.cli.printing import print_as
from no_grad_lint.model.errors import LintError
from no_grad_lint.report.terminal import progress_bar

_TRIALS = ("first", "frozen", "output", "second", "second-frozen")


def _shard(context: click.Context, parameter: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", value)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("give I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


@click.command(short_help="EXECUTE the tests with inputs frozen, to find bugs in gradient kernels.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@format_option("text", "markdown", "json")
@click.option("--python", metavar="EXE", help="The Python that has Paddle.  [default: no-grad-lint's own]")
@click.option(
    "--jacobian", is_flag=True, help="Check each test's python_api against differences, not with the harness."
)
@click.option(
    "--order", type=click.IntRange(1, 2), metavar="1|2", help="With --jacobian, the highest derivative.  [default: 2]"
)
@click.option(
    "--trial", "trials", type=click.Choice(_TRIALS), multiple=True, help="With --jacobian, only this trial. Repeatable."
)
@click.option("--op", "ops", metavar="NAME", multiple=True, help="Only this op. Repeatable.")
@click.option("--class", "classes", metavar="NAME", multiple=True, help="Only this test class. Repeatable.")
@click.option("--input", "inputs", metavar="NAME", multiple=True, help="Only this input. Repeatable.")
@click.option(
    "--max-classes",
    type=click.IntRange(1),
    metavar="N",
    help="Classes to try for each op in each file.  [default: 4, or 8 with --jacobian]",
)
@click.option("--all-classes", is_flag=True, help="Every class, not one for each pattern of inputs.")
@click.option("--shard", metavar="I/N", callback=_shard, help="Only the I-th of N parts of the ops.")
@click.option(
    "--known", metavar="FILE", multiple=True, help="An earlier JSON report: only new failures fail. Repeatable."
)
@click.option("--repro", metavar="FOLDER", help="Write a script and the text of an issue for each fault.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    metavar="S",
    help="Seconds for each run, or with --jacobian for each evaluation.",
)
@project_options
def probe(paths: tuple[str, ...], output: str, known: tuple[str, ...], repro: str | None, **flags: Any) -> int:
    """Run the tests with each input excluded in turn, to find bugs in gradient kernels.

    With --jacobian, also try unused outputs and second derivatives, and ops with one input.

    This command, alone, EXECUTES the tests and all that they import. Use it only on code that you trust.
    """
    from no_grad_lint.probe.known import Known
    from no_grad_lint.probe.output.issues import require_folder, write_issues
    from no_grad_lint.probe.output.json_format import probe_document
    from no_grad_lint.probe.output.text import render_probe
    from no_grad_lint.probe.run import Request, probe
    from no_grad_lint.probe.targets import Selection
    from no_grad_lint.project.policy import Options

    if math.isnan(flags["timeout"]):
        raise click.BadParameter("it is not a number", param_hint="--timeout")
    selection = Selection(*map(flags.pop, ("ops", "classes", "inputs", "all_classes", "max_classes", "shard")))
    trials = _chosen_trials(*map(flags.pop, ("jacobian", "order", "trials")))
    request = Request(selection, trials, flags.pop("python"), flags.pop("timeout"), with_scripts=repro is not None)
    earlier = Known(known)
    if repro is not None:
        require_folder(repro)
    with _hangup_interrupts(), progress_bar("Probing") as progress:
        result = probe(paths, request, Options(**flags), progress)
    files = write_issues(result, repro) if repro else {}
    print_as(output, lambda: probe_document(result, earlier, files), render_probe(result, earlier, files))
    is_broken = any(run.outcome.verdict == "baseline-failed" for run in result.runs)
    if not result.ops and (is_broken or not selection.shard):  # a shard may get nothing to do
        raise LintError("nothing could be probed: every op was left out; the report says why")
    return any(run.outcome.failed and not earlier.covers(run) for run in result.runs)


def _chosen_trials(jacobian: bool, order: int | None, named: tuple[str, ...]) -> tuple[str, ...] | None:
    from no_grad_lint.gradcheck.outcomes import ORDERS

    if not jacobian:
        if order or named:
            raise click.UsageError("--order and --trial need --jacobian")
        return None
    trials = tuple(name for name in ORDERS if ORDERS[name] <= (order or 2))
    for name in sorted(set(named) - set(trials)):
        raise click.UsageError(f"--trial {name} needs --order 2")
    return named or trials


@contextlib.contextmanager
def _hangup_interrupts() -> Iterator[None]:
    """So that the tests and the scratch folder do not outlive a closed terminal. Under `nohup` the probe goes on."""
    if not hasattr(signal, "SIGHUP") or signal.getsignal(signal.SIGHUP) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

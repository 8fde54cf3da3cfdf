"""The `probe` command."""

from __future__ import annotations

import contextlib
import math
import re
import signal
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click

from no_grad_lint.cli.options import format_option, project_options
from no_grad_lint.cli.printing import print_in_format, print_report
from no_grad_lint.gradcheck.trials import KINDS, names_up_to
from no_grad_lint.model.errors import LintError
from no_grad_lint.report.terminal import progress_bar


def _parse_shard(context: click.Context, parameter: click.Parameter, value: str | None) -> tuple[int, int] | None:
    """Return the I and the N of `--shard I/N`."""
    if value is None:
        return None
    if match := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", value):
        index = int(match[1])
        total = int(match[2])
        if 1 <= index <= total:
            return index, total
    raise click.BadParameter("give I/N with I from 1 to N, such as 2/4")


@click.command(short_help="EXECUTE the tests with inputs frozen, to find bugs in gradient kernels.")
@click.argument("paths", nargs=-1, metavar="PATH... | --api NAME...")
@format_option("text", "markdown", "json", "html")
@click.option("--python", metavar="EXE", help="The Python that has Paddle.  [default: no-grad-lint's own]")
@click.option(
    "--jacobian", is_flag=True, help="Check each test's python_api against differences, not with the harness."
)
@click.option("--vary", is_flag=True, help="Also try variants of each call, such as an empty axis. Implies --jacobian.")
@click.option(
    "--kind", "kinds", metavar="NAME", multiple=True, help="With --vary, only this kind or group. Repeatable."
)
@click.option(
    "--api",
    is_flag=True,
    help="Take functions, classes or modules, such as paddle.linalg, and check their docstrings' examples.",
)
@click.option(
    "--order", type=click.IntRange(1, 3), metavar="1|2|3", help="With --jacobian, the highest derivative.  [default: 2]"
)
@click.option(
    "--trial", "trials", type=click.Choice(KINDS), multiple=True, help="With --jacobian, only this trial. Repeatable."
)
@click.option("--device", metavar="NAME", help="With --jacobian, a GPU, an XPU or a plug-in device.  [default: cpu]")
@click.option(
    "--since", metavar="REV", help="Only the ops whose kernels, definitions or tests changed. Needs no paths."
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
@click.option("--shard", metavar="I/N", callback=_parse_shard, help="Only the I-th of N parts of the ops.")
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
def probe(
    paths: tuple[str, ...],
    output: str,
    python: str | None,
    jacobian: bool,
    vary: bool,
    kinds: tuple[str, ...],
    api: bool,
    order: int | None,
    trials: tuple[str, ...],
    device: str | None,
    since: str | None,
    ops: tuple[str, ...],
    classes: tuple[str, ...],
    inputs: tuple[str, ...],
    max_classes: int | None,
    all_classes: bool,
    shard: tuple[int, int] | None,
    known: tuple[str, ...],
    repro: str | None,
    timeout: float,
    **flags: Any,
) -> int:
    """Run the tests with each input excluded in turn, to find bugs in gradient kernels.

    With --jacobian, also try unused outputs and second derivatives, and ops with one input. With --vary, also try other
    shapes and values. With --api, no tests are needed.

    This command, alone, EXECUTES the tests and all that they import. Use it only on code that you trust.
    """
    from no_grad_lint.gradcheck.account import Status
    from no_grad_lint.model.wording import listing
    from no_grad_lint.probe.accounting import account_of
    from no_grad_lint.probe.known import Known
    from no_grad_lint.probe.output.issues import require_folder, write_issues
    from no_grad_lint.probe.output.json_format import probe_document
    from no_grad_lint.probe.output.text import render_probe
    from no_grad_lint.probe.run import ProbeSettings, probe, probe_api, probe_changed
    from no_grad_lint.probe.runner.messages import CPU
    from no_grad_lint.probe.targets import Selection
    from no_grad_lint.probe.trials import Plan
    from no_grad_lint.project.policy import Options
    from no_grad_lint.review.changed_ops import changed_ops

    if not paths and since is None:
        raise click.UsageError("give the tests to probe, or --since")
    if api and since is not None:
        raise click.UsageError("--since does not go with --api, since it finds ops and not functions")
    if math.isnan(timeout):
        raise click.BadParameter("it is not a number", param_hint="--timeout")
    selection = Selection(ops, classes, inputs, all_classes, max_classes, shard)
    jacobian = jacobian or vary or api
    if kinds and not vary:
        raise click.UsageError("--kind needs --vary")
    if api and classes:
        raise click.UsageError("--class does not go with --api, since an example has no class")
    plan = None
    if chosen_trials := _choose_trials(trials, order, jacobian=jacobian):
        plan = Plan(chosen_trials, inputs, kinds if vary else None, has_chosen_trials=bool(order or trials))
    if device is not None and not jacobian:
        raise click.UsageError("--device needs --jacobian; without it, the tests choose their own device")
    if device is None or device.lower() == CPU:
        device = CPU
    with_scripts = repro is not None or output == "html"
    known_failures = Known(known)
    settings = ProbeSettings(selection, plan, python, timeout, with_scripts, device, known_failures)
    if repro is not None:
        require_folder(repro)

    with _interrupt_on_hangup(), progress_bar("Probing") as progress:
        options = Options(**flags)
        if since is not None:
            changed = changed_ops(since, paths, device if plan else None, options, progress)
            result = probe_changed(changed, settings, options, progress)
        elif api:
            result = probe_api(paths, settings, options, progress)
        else:
            result = probe(paths, settings, options, progress)
    is_interrupted = bool(result.partial)
    issue_paths = {}
    try:
        issue_paths = write_issues(result, known_failures, repro) if repro else {}
    except (LintError, OSError) as error:
        result = replace(result, partial=result.partial or f"the files for --repro were not written: {error}")
    account = account_of(result, known_failures)
    if output == "html":
        from no_grad_lint.probe.output.page import probe_page

        print_report(probe_page(result, known_failures, account))
    else:
        blocks = render_probe(result, known_failures, account, issue_paths)
        print_in_format(output, lambda: probe_document(result, known_failures, account, issue_paths), blocks)

    if is_interrupted:
        raise KeyboardInterrupt
    if result.partial:
        raise LintError(result.partial)
    if account.having(Status.FAILED):
        return 1
    if account.missing:
        missing = listing((entry.subject for entry in account.missing), most=5)
        raise LintError(f"{missing} could not be verified; the report says why")
    if not account.is_complete:
        raise LintError("nothing was verified; the report says why")
    return 0


def _choose_trials(named: tuple[str, ...], order: int | None, *, jacobian: bool) -> tuple[str, ...] | None:
    """Return the trials that `--trial` names, or else all up to `--order`. Without `--jacobian`, return None."""
    if not jacobian:
        if order or named:
            raise click.UsageError("--order and --trial need --jacobian")
        return None
    if order and (too_high := set(named) - set(names_up_to(order))):
        trial = min(too_high)
        raise click.UsageError(f"--trial {trial} needs --order {KINDS[trial].order}")
    return named or names_up_to(order or 2)


@contextlib.contextmanager
def _interrupt_on_hangup() -> Iterator[None]:
    """Treat a hangup like Ctrl-C, so that the tests and the scratch folder do not outlive a closed terminal.

    Under `nohup` the probe goes on.
    """
    if not hasattr(signal, "SIGHUP") or signal.getsignal(signal.SIGHUP) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

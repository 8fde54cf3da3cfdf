"""The entry point: the group of commands, and the exit statuses."""

from __future__ import annotations

import contextlib
import gc
import signal
import sys
from typing import NoReturn

import click

from no_grad_lint import __version__
from no_grad_lint.cli import audit, check, explain, probe, review, streams
from no_grad_lint.model.errors import LintError
from no_grad_lint.report.safety import escape_controls

COMMANDS = [check.check, review.review, audit.audit, probe.probe, explain.explain]
EXIT_CANNOT_RUN = 2
EXIT_INTERRUPTED = 130


@click.group(commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="no-grad-lint", message="%(prog)s %(version)s")
def cli() -> None:
    """Check how PaddlePaddle operator tests use no_grad_set, from source alone.

    `no-grad-lint PATH...` is short for `no-grad-lint check PATH...`.

    Exit status: 0 if nothing fails, 1 if something does, 2 if the tool could not do its job.
    """


def run(args: list[str]) -> int:
    """Run a command line and return its exit status. An error is printed, not raised."""
    if args and args[0] not in (*cli.commands, "-h", "--help", "--version"):
        args = ["check", *args]
    try:
        status = cli.main(args, "no-grad-lint", standalone_mode=False)
        return int(status or 0)
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        return EXIT_CANNOT_RUN
    except (click.Abort, KeyboardInterrupt):
        return _fail("interrupted", EXIT_INTERRUPTED)
    except (LintError, OSError) as error:
        return _fail(f"error: {error}", EXIT_CANNOT_RUN)
    except Exception as error:  # status 1, Python's own, would pass for a finding
        return _fail(f"internal error, please report it: {type(error).__name__}: {error}", EXIT_CANNOT_RUN)


def _fail(message: str, status: int) -> int:
    """Print a message to standard error, if that can be written to, and return `status`."""
    with contextlib.suppress(OSError):
        click.echo(escape_controls(f"no-grad-lint: {message}"), err=True)
    return status


def main() -> NoReturn:
    """Set up the process, run its command line and exit."""
    streams.prepare()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers and scratch folders are cleared away
    gc.set_threshold(100_000)  # facts are many small objects, and hold no cycles
    status = run(sys.argv[1:])
    streams.finish()
    gc.freeze()  # spares the collection at exit
    sys.exit(status)

"""The process that parses and evaluates. Only it imports libcst, and only it can be killed by a file."""

from __future__ import annotations

import gc
import signal
import sys
import threading
import warnings
from functools import lru_cache
from multiprocessing.connection import Connection

from no_grad_lint.source.files import Files
from no_grad_lint.survey.job import Outcome, failure

_STACK_BYTES = 128 * 1024 * 1024  # libcst's parser recurses on the native stack
_RECURSION_LIMIT = 12_000


def serve(connection: Connection, inherited: list[Connection], overlay: dict[str, bytes]) -> None:
    """Answer jobs until the parent hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends this process
    for other in inherited:
        other.close()  # or no worker would see the end of its pipe when the parent dies
    warnings.simplefilter("ignore")  # of the code being read
    gc.disable()  # it would scan the trees over and over
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)
    # CPython maps and unmaps a small chunk of frames each time that recursion crosses its edge, which costs the
    # evaluator a fifth of its time. A first frame that asks for just over a megabyte gets a chunk of two.
    _answer.__code__ = _answer.__code__.replace(co_stacksize=2**17)
    thread = threading.Thread(target=_answer, args=(connection, Files(overlay)))
    thread.start()
    thread.join()


def _answer(connection: Connection, files: Files) -> None:
    from no_grad_lint.analyzer.file import analyze
    from no_grad_lint.source.syntax import forget_trees_if_many, skip_validation

    resolver_for = lru_cache(maxsize=None)(lambda settings: settings.resolver(files))
    skip_validation()
    gc.freeze()
    try:
        while True:
            path, settings, is_thorough = connection.recv()
            files.snapshot = {}
            try:
                facts = analyze(
                    path,
                    resolver_for(settings),
                    settings.harness_classes,
                    settings.whitelist_modules,
                    is_thorough,
                )
                outcome = Outcome(facts, files.snapshot_digests())
            except MemoryError:
                outcome = failure(path, "its analysis ran out of memory")
            except Exception as error:
                outcome = failure(
                    path, f"no-grad-lint failed on it, which is a bug: {type(error).__name__}: {error}"
                )
            connection.send(outcome)
            gc.collect(1 if forget_trees_if_many() else 0)
    except (EOFError, OSError):
        return

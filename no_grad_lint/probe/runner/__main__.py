"""A script that reads pickled jobs from its standard input, and writes the answers to the descriptor that it is given.

When its standard input closes, it ends the job that it is doing and exits.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import pickle
import sys
import zlib  # noqa: F401  (the CUDA wheel has a copy of its own, which breaks Python's if it is loaded first)


def import_own_package() -> None:
    """Import no-grad-lint by its place, since the folder that holds it may also hold packages for another Python."""
    here = os.path.dirname(os.path.abspath(__file__))
    if sys.path and os.path.realpath(sys.path[0]) == os.path.realpath(here):
        del sys.path[0]  # the modules beside this one must not shadow the user's
    initializer = os.path.join(os.path.dirname(os.path.dirname(here)), "__init__.py")
    spec = importlib.util.spec_from_file_location("no_grad_lint", initializer)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def preload_paddle() -> None:
    """Import Paddle once for all the forks. If it finds a device, start again, since no driver survives a fork."""
    try:
        paddle = importlib.import_module("paddle")
        cards = importlib.import_module("no_grad_lint.gradcheck.running.settings").count_cards()
        is_safe = paddle.get_device() == "cpu" and not any(cards.values())
        if cards.get("gpu") == 0:
            # Tests take this for a sign of a card and ask for one, which ends the process.
            paddle.base.core.is_compiled_with_cuda = lambda: False
        importlib.import_module("no_grad_lint.probe.runner.sample_server")
        if is_safe:
            importlib.import_module("no_grad_lint.gradcheck.hosts").warm_up()
            paddle.base.framework.OpProtoHolder.instance()  # the harness needs it, and it is slow to build
    except Exception:  # a test that needs it will say so
        is_safe = False
    if not is_safe:
        os.execv(sys.executable, [sys.executable, *sys.argv, "--no-preload"])


def main() -> None:
    import_own_package()
    if sys.platform == "linux" and "--no-preload" not in sys.argv:
        preload_paddle()
    from no_grad_lint.probe.runner.messages import PROTOCOL
    from no_grad_lint.probe.runner.supervisor import Supervisor

    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    with open(descriptor, "wb") as answers, contextlib.closing(Supervisor()) as supervisor:
        while sys.stdin.buffer.peek():  # type: ignore[union-attr]
            pickle.dump(supervisor.do(pickle.load(sys.stdin.buffer)), answers, PROTOCOL)
            answers.flush()


if __name__ == "__main__":
    main()

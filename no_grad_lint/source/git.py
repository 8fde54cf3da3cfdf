"""Asks git about a checkout. `check` works without git, so a failure gives None rather than an error."""

from __future__ import annotations

import os

# These are dropped from the environment: within a git hook they may point at another repository.
_LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def ask_git(top: str, *args: str) -> bytes | None:
    """Return what a git command prints in the repository at `top`, or None if it fails."""
    if not os.path.exists(os.path.join(top, ".git")):
        return None
    import subprocess

    environment = {name: value for name, value in os.environ.items() if name not in _LOCATING_VARIABLES}
    environment["GIT_NO_LAZY_FETCH"] = "1"
    # The file system monitor is turned off, because the checkout's config could name any program as one.
    command = ["git", "--git-dir=.git", "-c", "core.fsmonitor=false", *args]
    try:
        done = subprocess.run(command, cwd=top, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else done.stdout

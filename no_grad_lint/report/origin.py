"""Says which commit a page is of, and where its files can be read on the web."""

from __future__ import annotations

import os
import re
from datetime import datetime, timezone
from typing import NamedTuple
from urllib.parse import quote

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.errors import LintError
from no_grad_lint.project.git import Repository
from no_grad_lint.source.files import is_within, relative

_GITHUB = re.compile(r"(?:\w+://)?(?:[^@/]+@)?github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_COMMIT_DIGITS = 10


class Origin(NamedTuple):
    sentence: str
    working_folder: str  # in words: where the page's paths start, and its commands run
    top: str = ""
    files_url: str = ""  # of the commit's files; empty unless those are the files that were read

    def url_of(self, path: str, line: str) -> str | None:
        """Return where a line can be read on the web, given its path from the working folder."""
        path = os.path.abspath(path)
        if not (self.files_url and is_within(path, self.top) and os.path.isfile(path)):
            return None
        return f"{self.files_url}/{quote(relative(path, self.top))}#L{line}"


def origin_of(path: str) -> Origin:
    """Describe the repository that holds a file or a folder."""
    path = os.path.abspath(path)
    here = f"the folder {code_span(os.path.basename(os.getcwd()))}"
    try:
        repository = Repository(path if os.path.isdir(path) else os.path.dirname(path))
        commit = repository.commit("HEAD")
        day = datetime.fromtimestamp(repository.commit_time(commit), timezone.utc).date()
        is_changed = repository.has_changes()
    except LintError:
        return Origin("No commit is known, as the files are not in a git repository.", here)
    if is_within(os.getcwd(), repository.top):
        within = relative(os.getcwd(), repository.top)
        here = "the top of the checkout" if within == "." else f"{code_span(within)} in the checkout"
    on_github = _GITHUB.fullmatch(repository.remote_url())
    name = on_github[1] if on_github else os.path.basename(repository.top)
    sentence = f"Of {code_span(name)} at commit {code_span(commit[:_COMMIT_DIGITS])} ({day})"
    if is_changed:
        return Origin(f"{sentence}, with changes that are not committed.", here)
    files_url = f"https://github.com/{name}/blob/{commit}" if on_github else ""
    return Origin(f"{sentence}.", here, repository.top, files_url)

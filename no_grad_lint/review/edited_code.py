"""Follows the C++ definitions that a change edits to the kernels that use them."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from no_grad_lint.paddle.kernels import COMPILED_SUFFIXES, Kernel, KernelSources
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.review.change import Change

if TYPE_CHECKING:
    from no_grad_lint.kernel_code.definitions import Definition

_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_MAX_WORDS_IN_A_NAME = 8
_MAX_ROUNDS = 12  # of callers of callers


def edited_definitions(change: Change, name: str) -> list[Definition]:
    """Return the definitions of a file that only the base has, or only the head."""
    old, new = (Counter(_definitions_in(side.read(name) or b"")) for side in (change.base, change.head))
    return [*(old - new), *(new - old)]


def with_callers(edited: Iterable[Definition], sources: Iterable[bytes]) -> list[Definition]:
    """Return some definitions, and those in the sources that name one of them, directly or not."""
    reached = dict.fromkeys(edited)
    sources = list(sources)
    names = {definition.name for definition in reached} - {""}
    new_names = set(names)
    for _ in range(_MAX_ROUNDS):
        words = [name.encode() for name in new_names]
        mentioning = (source for source in sources if any(word in source for word in words))
        found = [each for source in mentioning for each in _definitions_in(source) if new_names & each.words]
        reached.update(dict.fromkeys(found))
        new_names = {definition.name for definition in found} - names - {""}
        names |= new_names
    return list(reached)


def kernels_reached(sources: KernelSources, path: str, edited: list[Definition]) -> list[Kernel]:
    """Return the kernels that use what is edited in a file. If none can be seen to, return all that depend on it."""
    paths = sources.files_depending_on(path)
    if path.endswith(COMPILED_SUFFIXES) and not sources.registered_in(path):  # it is compiled apart from its callers
        for header in _own_headers(sources, path):
            paths += sources.files_depending_on(header)
    paths = list(dict.fromkeys(paths))
    kernels = [kernel for each in paths for kernel in sources.registered_in(each)]
    if not kernels:
        return []
    reached = with_callers(edited, map(sources.read, paths))
    functions = {definition.name for definition in reached}
    # A macro that defines or registers a kernel has its name, or the name's words.
    in_macros = _runs_of_words(word for definition in reached if not definition.name for word in definition.words)
    using = [kernel for kernel in kernels if kernel.function in functions or normalize_name(kernel.name) in in_macros]
    in_names = _runs_of_words(definition.name for definition in edited)  # a macro may paste a name together
    return using or [kernel for kernel in kernels if normalize_name(kernel.name) in in_names] or kernels


def _own_headers(sources: KernelSources, path: str) -> list[str]:
    """Return the header that declares what a file defines: its namesake, or else any beside it."""
    beside = [header for header in sources.included_by(path) if os.path.dirname(header) == os.path.dirname(path)]
    stem = os.path.basename(path).partition(".")[0]
    return [header for header in beside if os.path.basename(header).partition(".")[0] == stem] or beside


def _runs_of_words(identifiers: Iterable[str]) -> set[str]:
    """Return every run of words within some names, such as `tanhgrad` of `TanhGradFunctor`."""
    runs: set[str] = set()
    for identifier in set(identifiers):
        words = [word.lower() for word in _WORD_OF_A_NAME.findall(identifier)][:_MAX_WORDS_IN_A_NAME]
        for start in range(len(words)):
            runs.update("".join(words[start:end]) for end in range(start + 1, len(words) + 1))
    return runs


def _definitions_in(source: bytes) -> list[Definition]:
    from no_grad_lint.kernel_code.definitions import definitions_in  # a change with no C++ loads no parser

    return definitions_in(source)

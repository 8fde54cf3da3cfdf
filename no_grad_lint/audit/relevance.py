"""Tells from bytes alone which files an audit has to look at."""

from __future__ import annotations

import re

from no_grad_lint.paddle.call_scan import LOADER_WORDS
from no_grad_lint.paddle.harness import GRADIENT_OP_SUFFIX
from no_grad_lint.project.policy import Policy
from no_grad_lint.source.text import Unreadable, code_of
from no_grad_lint.survey.gather import Surveyor
from no_grad_lint.survey.triage import Interest

_OP_TYPE = re.compile(rb"""\bop_type *= *(?:["'](\w+)["'] *\r?$)?""", re.MULTILINE)  # empty unless a plain literal
_TEST_WORDS = (
    b"OpTest",
    b"check_grad",
    b"grad_with_place",
    b"gradient_checker",
    *LOADER_WORDS,
    b"exec(",
    b"\0",
)  # NUL as in UTF-16
_CALL_WORDS = (b".check_grad", b"grad_with_place", b"\0")


class Relevance:
    """Triage alone is too generous: Paddle's own source has `no_grad_set` parameters, and holds no test."""

    def __init__(self, surveyor: Surveyor) -> None:
        self._surveyor = surveyor
        self._answers: dict[tuple[str, tuple[bytes, ...]], bool] = {}

    def may_be_a_test(self, path: str, policy: Policy) -> bool:
        triage = self._surveyor.triage(policy)
        return triage.matters(path, Interest.TESTS) and self._reaches(path, policy, _TEST_WORDS)

    def may_check_gradients(self, path: str, policy: Policy) -> bool:
        """For a file that may pass a set, the slightest sign of a test is enough."""
        triage = self._surveyor.triage(policy)
        if triage.matters(path, Interest.SETS):
            return self._reaches(path, policy, _TEST_WORDS)
        return triage.matters(path, Interest.CHECKS) and self._reaches(path, policy, _CALL_WORDS)

    def has_no_gradients(self, path: str, policy: Policy) -> bool:
        """Whether a test checks no gradient, and tests only ops that by their definitions have none."""
        definitions = policy.definitions
        if definitions is None or self._surveyor.triage(policy).matters(path, Interest.CHECKS):
            return False
        ops = [op.decode() for op in _OP_TYPE.findall(code_of(self._surveyor.files.read(path)))]
        if any(op.endswith(GRADIENT_OP_SUFFIX) for op in ops):  # such a test checks a gradient by hand
            return False
        return bool(ops) and all(op and definitions.lacks_backward(op) for op in ops)

    def _reaches(self, path: str, policy: Policy, words: tuple[bytes, ...]) -> bool:
        """Whether the file, or one that it imports, has one of the words."""
        triage = self._surveyor.triage(policy)
        return self._has(path, words) or any(self._has(each, words) for each in triage.code_closure(path))

    def _has(self, path: str, words: tuple[bytes, ...]) -> bool:
        if (path, words) not in self._answers:
            try:
                data = self._surveyor.files.read(path)
                self._answers[path, words] = any(word in data for word in words) and any(
                    map(code_of(data).__contains__, words)
                )
            except Unreadable:
                self._answers[path, words] = True
        return self._answers[path, words]

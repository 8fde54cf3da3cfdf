"""The signs that triage looks for in a file's bytes, and what they have to add up to for the file to matter.

Any library may have a method `check_grad`, compute a name or load a module by its path. That leads to one of the
harness's checks only where there is an op test too. So a file matters if it and its imports show both kinds of sign.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Collection

from no_grad_lint.analysis.triage import calls
from no_grad_lint.analysis.triage.imports import Imports
from no_grad_lint.paddle import harness

# The signs are bits of a plain integer, which combine much faster than flags do.
USES_HARNESS = 1 << 0
OP_TEST = 1 << 1  # it uses the harness, or has something else that is particular to op tests
NAMES_A_CHECK = 1 << 2
MAY_PASS_A_SET = 1 << 3
LOADS_CODE = 1 << 4  # by its path or by a computed name, so that no import shows where a base or a test comes from
LACKS_A_MODULE = 1 << 5  # an import is not found, and may be where a test has its base from
CALLS_A_CHECKER = 1 << 6  # `gradient_checker` or `assert_gradients`, which need no op test
USES_WHITELIST = 1 << 7
UNREADABLE = 1 << 8
# It is a module `op_test` whose `OpTest` has no gradient checks, and so is another project's harness.
OTHER_HARNESS = 1 << 9
COMPARES_BY_HAND = 1 << 10  # it takes a gradient, and has tests or their assertions
# These two say nothing of the files that import the one which shows them.
HAS_IGNORE_COMMENT = 1 << 11
TESTS_AN_OP = 1 << 12  # it has a test class, and sets an `op_type`

NOT_INHERITED = HAS_IGNORE_COMMENT | TESTS_AN_OP

# The patterns start with a literal, which `re` finds fast.
_HARNESS_CLASS = re.compile(rb"""OpTest\b(?:(?<![\w"']OpTest)|(?<=XPUOpTest)(?<![\w"']XPUOpTest))""")
_CHECKER_MODULES = [module.encode() for module in harness.CHECKER_MODULES]
# The name of a checker's function, other than in quotes or where it is only defined or imported.
_USE_OF_A_CHECKER = re.compile(
    rb"""grad_check(?:_for_dygraph)?\b(?!["'])|assert_(?<!def assert_)(?:op_)?gradients(?:\s*[(,)]| +as\b)"""
)
_QUOTED_OP_TEST_MODULE = re.compile(rb"""(?:test_[\w{}%]+_op(?:_\w+)?|op_test\w*)(?:\.py)?["']""")
_WORDS_OF_A_TEST = (b"def test", b"self.assert", b"testing.assert")
_IGNORE_COMMENT = re.compile(rb"#\s*no-grad-lint\s*:")


class Interest(enum.Enum):
    """What a command wants of the files. Each but the last includes those before it."""

    SETS = enum.auto()  # anything that `check` may report
    CHECKS = enum.auto()  # calls to a gradient check of any kind
    TESTS = enum.auto()  # op tests, even those that check no gradient
    ANY = enum.auto()
    FUNCTIONS = enum.auto()  # only the checks of functions, with the comparisons by hand

    def is_met_by(self, signs: int) -> bool:
        """Tell whether a file is worth analyzing, given its own signs and those that it inherits."""
        if self is Interest.FUNCTIONS:
            return bool(signs & (COMPARES_BY_HAND | CALLS_A_CHECKER))
        if self is Interest.ANY or signs & (USES_WHITELIST | UNREADABLE | HAS_IGNORE_COMMENT):
            return True
        if signs & OTHER_HARNESS and not signs & (NAMES_A_CHECK | TESTS_AN_OP):
            signs &= ~(USES_HARNESS | OP_TEST)
        if signs & OP_TEST and signs & (MAY_PASS_A_SET | LOADS_CODE | LACKS_A_MODULE):
            return True
        if self is Interest.SETS:
            return False
        if signs & CALLS_A_CHECKER or (signs & OP_TEST and signs & NAMES_A_CHECK):
            return True
        return self is Interest.TESTS and bool(signs & USES_HARNESS)


def signs_in(
    data: bytes, imports: Imports, whitelist_modules: Collection[str], harness_classes: Collection[str]
) -> int:
    """Return the signs that some code shows, except for those that depend on where its imports lead."""
    if b"\0" in data:  # as in UTF-16, in which none of the words would be found
        return UNREADABLE
    mentions_grad = b"grad" in data  # most files do not, which saves several searches
    signs = _signs_of_whitelist(data, [name for name in whitelist_modules if mentions_grad or "grad" not in name])
    if _uses_harness(data, imports, harness_classes):
        signs |= USES_HARNESS | OP_TEST
    elif mentions_grad and b"@skip_check_grad_ci" in data:
        signs |= OP_TEST
    if mentions_grad:
        signs |= _signs_of_checks(data, is_op_test=bool(signs & OP_TEST))
        if harness.takes_a_gradient(data) and any(word in data for word in _WORDS_OF_A_TEST):
            signs |= COMPARES_BY_HAND
    if calls.loads_code(data, imports):
        signs |= LOADS_CODE
        if _QUOTED_OP_TEST_MODULE.search(data):
            signs |= OP_TEST
    if calls.has_a_test_with_an_op(data):
        signs |= TESTS_AN_OP | OP_TEST
        if calls.calls_exec(data):
            signs |= LOADS_CODE
    if (signs & OP_TEST or mentions_grad) and calls.might_pass_a_set(data):
        signs |= MAY_PASS_A_SET
    if mentions_grad and b"no-grad-lint" in data and _IGNORE_COMMENT.search(data):
        signs |= HAS_IGNORE_COMMENT
    return signs


def names_harness_class(data: bytes) -> bool:
    """Tell whether code has the name `OpTest` or `XPUOpTest`, other than in quotes."""
    return _HARNESS_CLASS.search(data) is not None


def _uses_harness(data: bytes, imports: Imports, configured_classes: Collection[str]) -> bool:
    """Tell whether code imports the harness's module and may use its class, or names a class that is configured."""
    for module, names in imports:
        is_harness = "op_test" in module or any("op_test" in name for name in names)
        if is_harness and ("*" in names or names_harness_class(data)):
            return True
    return any(name.encode() in data for name in configured_classes)


def _signs_of_checks(data: bytes, *, is_op_test: bool) -> int:
    signs = 0
    if is_op_test and harness.mentions_a_check(data.decode("latin-1")):  # there, an opt-out's name counts too
        signs |= NAMES_A_CHECK
    elif calls.names_a_check(data):
        signs |= NAMES_A_CHECK
        if calls.checks_as_an_op_test_does(data):
            signs |= OP_TEST
    if any(home in data for home in _CHECKER_MODULES) and _USE_OF_A_CHECKER.search(data):
        signs |= CALLS_A_CHECKER
    return signs


def _signs_of_whitelist(data: bytes, modules: Collection[str]) -> int:
    """Return the signs of code that may reach the whitelist. Its mere name, as in a string, needs an op test too."""
    if not calls.names_whitelist(data, modules):
        return 0
    return USES_WHITELIST if calls.uses_as_a_module(data, modules) else MAY_PASS_A_SET

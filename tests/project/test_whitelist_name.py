import pytest

from no_grad_lint.analysis.triage.calls import names_whitelist


@pytest.mark.parametrize(
    "text",
    [
        "import allowed",
        "import os, lists.allowed as a",
        "from lists import (\n    other,\n    allowed,\n)",
        "from allowed import OPS",
        "lists.allowed.OPS.append('mul')",
        "importlib.import_module('lists.allowed')",
        "sys.modules['allowed']",
    ],
)
def test_a_whitelist_is_named_as_a_module(text):
    assert names_whitelist(text.encode(), ["allowed"])


@pytest.mark.parametrize(
    "text", ["# this is allowed. Or not", "np.allowed(3)", "import disallowed", "allowed_ops.pop()"]
)
def test_the_same_word_elsewhere_is_not_the_whitelist(text):
    assert not names_whitelist(text.encode(), ["allowed"])

"""Small tests of many shapes are really run, and the findings compared with the sets that they passed.

In `fixtures/shapes`, a shape starts at `=== NAME [pytest] [unsure]`, and `--- PATH` starts another file of it. Its own
text follows PRELUDE in `test_x.py`. Only one that is marked `unsure` may get NG008 for an answer.
"""

import re

import pytest
from conftest import FIXTURES
from executing import HARNESS, Batch

PRELUDE = """\
import unittest
import numpy as np
from op_test import OpTest
class B(OpTest):
    op = "a"
    def setUp(self):
        self.op_type = self.op
        self.inputs = {"X": np.ones(3), "Y": np.ones(3)}
"""


def read_shapes():
    for path in sorted((FIXTURES / "shapes").glob("*.txt")):
        for block in re.split(r"^=== ", path.read_text(), flags=re.MULTILINE)[1:]:
            header, _, body = block.partition("\n")
            name, *marks = header.split()
            main, *rest = re.split(r"^--- (\S+)\n", body.replace("@HARNESS\n", HARNESS), flags=re.MULTILINE)
            yield name, marks, {"test_x.py": PRELUDE + main, **dict(zip(rest[::2], rest[1::2], strict=True))}


SHAPES = list(read_shapes())


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, request):
    """Of the shapes that are selected, in one go."""
    assert len({name for name, _, _ in SHAPES}) == len(SHAPES)
    selected = {item.callspec.id for item in request.session.items if item.function is test_shape}
    batch = Batch(tmp_path_factory.mktemp("shapes"), {name: files for name, _, files in SHAPES if name in selected})
    return batch.run(with_pytest={name for name, marks, _ in SHAPES if "pytest" in marks}), batch.findings()


@pytest.mark.parametrize(("name", "marks"), [pytest.param(name, marks, id=name) for name, marks, _ in SHAPES])
def test_shape(outcomes, name, marks):
    run, findings = (each[name] for each in outcomes)
    assert run.failure is None
    passed = {call.op for call in run.calls if call.no_grad_set is not None}
    reported = {each["op_type"] for each in findings if each["code"] == "NG001"}
    doubts = [(each["code"], each["message"]) for each in findings if each["code"] in ("NG008", "NG009")]
    if "unsure" in marks and {code for code, _ in doubts} == {"NG008"}:
        assert reported <= passed
    else:
        assert (reported, doubts) == (passed, [])

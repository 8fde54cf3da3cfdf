"""An op test whose base cannot be found may inherit any set, so it neither passes nor lets an entry be removed."""

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test
from reviewing import on_main, review

HEIR = "class TestMore({}):\n    def setUp(self):\n        super().setUp()\n        self.op_type = 'kron'\n"
SPELLINGS = {
    "from": ("from absent import Base", "Base", "absent"),
    "alias": ("from absent import Other as Base", "Base", "absent"),
    "module": ("import absent", "absent.Base", "absent"),
    "package": ("import absent.tests.bases", "absent.tests.bases.Base", "absent.tests.bases"),
    "submodule": ("from absent import bases as b", "b.Base", "absent.bases"),
    "star": ("from absent import *", "Base", "absent"),
    "relative": ("from .absent import Base", "Base", "absent"),
    "variable": ("import absent\nBase = absent.Base", "Base", "absent"),
    "nested": ("from absent import Outer", "Outer.Base", "absent"),
    "mixin": ("from op_test import OpTest\nfrom absent import Mixin", "Mixin, OpTest", "absent"),
    "the harness's own": ("from op_test import FrozenTest", "FrozenTest", "op_test"),
}


@pytest.mark.parametrize(("imports", "base", "module"), SPELLINGS.values(), ids=SPELLINGS)
def test_however_the_base_is_imported(project, imports, base, module):
    (finding,) = project.write({"test_a.py": f"{imports}\n{HEIR.format(base)}"}).findings(".")
    assert (finding["code"], finding["severity"], finding["classes"]) == ("NG008", "error", ["TestMore"])
    assert f"`{module}`: that module is not found" in finding["message"] and "`import-roots`" in finding["help"]
    before = (project.path / WHITELIST).read_text()
    assert project.run("audit", ".", "--fix").status == 2 and (project.path / WHITELIST).read_text() == before


@pytest.mark.parametrize(
    "files",
    [
        {"test_a.py": "from test_conv_op import TestConv\nclass TestHalf(TestConv):\n    dtype = 'float16'\n"},
        {"test_a.py": "from b import B\n" + HEIR.format("B"), "b.py": "import absent\nclass B(absent.A): pass\n"},
        {"test_a.py": "from pkg import absent\n" + HEIR.format("absent.Base"), "pkg/__init__.py": ""},
        {"test_a.py": "import sdk\nfrom op_test import OpTest\n" + HEIR.format("sdk.make_base(), OpTest")},
        {"test_a.py": "from b import A\n" + HEIR.format("A"), "b.py": "from absent import A\n"},
        {"test_mul_op.py": "from test_mul_op import TestMul\nclass TestHalf(TestMul): pass\n"},
        {"test_a.py": "from tests import test_a_op\nclass TestB(test_a_op.TestA): pass\n", "tests/__init__.py": ""},
        {"test_relu_op_npu.py": "from test_activation import TestRelu\nclass TestHalf(TestRelu): pass\n"},
        {"test_a.py": "from test_conv_op import TestConv, in_half\nin_half(TestConv)\n"},
        {"test_a.py": "from absent import Base\nclass TestA(Base):\n    op_type: str = 'mul'\n"},
    ],
    ids=[
        *("only the module's name tells", "a grandparent", "a package that lacks it", "computed", "handed on"),
        *("its own name", "a missing submodule", "the heir's file tells", "a factory", "annotated"),
    ],
)
def test_other_bases_that_cannot_be_seen(project, files):
    assert project.write(files).codes(".") == ["NG008"]


@pytest.mark.parametrize(
    "source",
    [
        "from absent import Base\nclass TestA(Base):\n    def test_a(self): pass\n",
        "import tensorflow as tf\n" + HEIR.format("tf.test.TestCase"),
        "import torch\n" + op_test() + "class Conv(torch.nn.Module):\n    op_type = 'conv'\n",
        "from test_conv_op import reference\n" + op_test(),
        "from rest import APITestCase\n" + HEIR.format("APITestCase"),
        "from absent import Base\nclass TestA(Base):\n    def test_a(self, node): node.op_type = op_type = 'Relu'\n",
        "from absl import parameterized\n" + op_test().replace("(OpTest)", "(OpTest, parameterized.TestCase)"),
        "from absent import Base\nclass TestA(Base):\n    def check_grad(self, a, b): pass\n"
        "    def test_a(self): self.check_grad(self.model, 'weight')\n",
    ],
    ids=["no op", "a plain TestCase", "no test", "no base", "Django's", "a node's op", "a mixin", "its own check"],
)
def test_what_is_no_op_test_may_inherit_from_anywhere(project, source):
    assert project.write({"test_a.py": source}).codes(".") == []


def heir(module, comment=""):
    return f"from {module} import Base\n" + HEIR.format("Base").replace(":\n", f":{comment}\n", 1)


def test_one_finding_for_each_module(project):
    found = project.write({"test_a.py": heir("one"), "test_b.py": heir("one"), "test_c.py": heir("two")}).findings(".")
    assert [(each["path"], each["line"]) for each in found] == [("test_a.py", 2), ("test_c.py", 2)]


def test_a_comment_silences_only_its_own_class(project):
    project.write({"test_a.py": heir("one", "  # no-grad-lint: ignore[NG008]"), "test_b.py": heir("one")})
    assert [(each["code"], each["path"]) for each in project.findings(".")] == [("NG008", "test_b.py")]


def test_the_remedies_work(repository, tmp_path):
    repository.commit({"tests/test_a.py": heir("test_base"), ".gitmodules": ""})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},Paddle")
    assert "if it is in `Paddle`, run `git submodule update --init`" in repository.findings(".")[0]["help"]
    (tmp_path / "test_base.py").write_text(op_test(EXCLUDES_Y, name="Base"))
    assert repository.write({"pyproject.toml": '[tool.no-grad-lint]\nimport-roots = [".."]\n'}).codes(".") == []


def test_a_new_heir_is_a_new_finding_and_an_edited_one_is_not(repository):
    on_main(repository, {"tests/test_b.py": heir("one"), "tests/test_c.py": heir("one")})
    assert review(repository.write({"tests/test_c.py": heir("one") + "    size = 3\n"}))["status"] == 0
    assert review(repository.write({"tests/test_d.py": heir("one")}))["status"] == 1

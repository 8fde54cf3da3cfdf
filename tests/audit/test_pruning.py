"""`audit --fix` and `--diff`."""

import os
import subprocess

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist
from hypothesis import given, settings
from hypothesis import strategies as st

from no_grad_lint.project.whitelist_edits import add_entries, remove_entries
from no_grad_lint.project.whitelists import parse_whitelist


@pytest.fixture
def tree(project):
    """`kron` and `mul` are used and hide a gradient, so they stay where they are."""
    return project.write({f"cpu/test_{op}.py": op_test(EXCLUDES_Y, op=op, check_all=False) for op in ("kron", "mul")})


def content(project):
    return (project.path / WHITELIST).read_bytes()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("['a', 'mul', 'b', 'kron', 'c']", "['mul', 'kron']"),
        ("['mul', 'a', 'b',]", "['mul',]"),
        ("[\n    'a',\n    'mul',  # 保留\n    'b'\n]", "[\n    'mul',  # 保留\n]"),
        ("[\n    'a',  # why, 'a'\n    'mul',\n]", "[\n    # why, 'a'\n    'mul',\n]"),
        ("[\n    'a', 'b',\n\n    'c', 'mul'\n]", "[\n\n    'mul'\n]"),
        ("['é', 'mul']  # é", "['mul']  # é"),
        ("('a', 'mul')", "('mul',)"),
        ("('mul', 'a')", "('mul',)"),
        ("'a', 'b'", "()"),
        ("{'a'}", "set()"),
        ("['mul', 'mul']\nNEED_TO_FIX_OP_LIST += ['mul', 'a']", "['mul']\nNEED_TO_FIX_OP_LIST += []"),
        ("['kron', 'mul']\nNO_CHECK_LIST = ['kron']", "['mul']\nNO_CHECK_LIST = ['kron']"),
        ("['a', 'mul']\nNO_CHECK_LIST = NEED_TO_FIX_OP_LIST", "['mul']\nNO_CHECK_LIST = NEED_TO_FIX_OP_LIST"),
        ("['a' 'mul', 'b']", "['a' 'mul']"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_other_byte_stays(tree, before, after, newline):
    def file(value):
        return f"\ufeff# head\nNEED_TO_FIX_OP_LIST = {value}\n# tail".replace("\n", newline).encode()

    assert tree.write({WHITELIST: file(before)}).run("audit", ".", "--fix").status == 0
    assert content(tree) == file(after)
    assert tree.run("audit", ".", "--fix").err == "No entry to remove.\n"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    items=st.lists(st.tuples(st.booleans(), st.sampled_from([",", ", ", " ,", ",\n", ",  # it's, ]\n  ", "\n,"]))),
    brackets=st.sampled_from(["[{}]", "[\n{}\n]", "set([{}])", "['x'] + [{}]", "('x', {})", "{{'x', {}}}"]),
    is_closed=st.booleans(),
)
def test_any_layout_can_be_edited(items, brackets, is_closed):
    body = "".join(f"'op{number}'{gap}" for number, (_, gap) in enumerate(items)) + "'last'" * is_closed
    data = f"NOT_CHECK_OP_LIST = {brackets.format(body)}\n".encode()
    old = parse_whitelist("w.py", data)
    doomed = {f"op{number}" for number, (goes, _) in enumerate(items) if goes} | {"last"}
    pruned = remove_entries(old, data, [each for each in old.entries if each.op_type in doomed])
    assert pruned.count(b"# it's, ]") == data.count(b"# it's, ]")
    extended, names = add_entries(parse_whitelist("w.py", pruned), pruned, "NOT_CHECK_OP_LIST", ["new"]), {}
    exec(extended, names)
    assert extended.count(b"# it's, ]") == data.count(b"# it's, ]")
    assert sorted(names["NOT_CHECK_OP_LIST"]) == sorted(old.lists.keys() - doomed | {"new"})


def test_the_diff_holds_the_removals_alone_and_writes_nothing(tree):
    before = whitelist(["kron", "a"], ["mul", "lerp"])
    ran = tree.write({WHITELIST: before, "cpu/test_lerp.py": op_test(EXCLUDES_Y)}).run("audit", ".", "--diff")
    assert content(tree) == before.encode() and "Not applied: moving 1 entry" in ran.err
    subprocess.run(["git", "apply"], input=ran.out.encode(), check=True)
    assert content(tree) == whitelist(["kron"], ["mul", "lerp"]).encode()


@pytest.mark.parametrize("permanent", ["", "NO_CHECK_LIST = ['kron']\n", "NOT_CHECK_OP_LIST = set()\n"])
def test_a_move_is_printed_with_its_evidence_and_not_made(tree, permanent):
    tree.write({WHITELIST: f"{permanent}NEED_TO_FIX_OP_LIST = ['a', 'lerp', 'mul']\n", "CODEOWNERS": "* @owner\n"})
    patch = tree.write({"cpu/test_lerp.py": op_test(EXCLUDES_Y)}).run("audit", ".", "--fix").out
    assert content(tree) == f"{permanent}NEED_TO_FIX_OP_LIST = ['lerp', 'mul']\n".encode()
    assert "`lerp`: `Y` is checked elsewhere in cpu/." in patch and "@owner" in patch
    subprocess.run(["git", "apply"], input=patch.encode(), check=True)
    lists = parse_whitelist("w.py", content(tree)).lists
    assert (lists["lerp"], lists["mul"]) == ("NOT_CHECK_OP_LIST", "NEED_TO_FIX_OP_LIST")


def test_one_op_can_be_named(tree):
    tree.write({WHITELIST: whitelist(["a", "b"])}).run("audit", ".", "--fix", "--op", "b")
    assert content(tree) == whitelist(["a"]).encode()


@pytest.mark.parametrize("flag", ["--fix", "--diff"])
@pytest.mark.parametrize(
    ("files", "args", "reason"),
    [
        ({}, ["cpu/test_mul.py"], "only part of the tests"),
        ({}, [".", "--exclude", "test_mul.py"], "--exclude ''"),
        ({"test_a.py": op_test("self.op_type = paddle.name()", EXCLUDES_Y)}, ["."], "may be in use at test_a.py:12"),
        ({"test_a.py": op_test(EXCLUDES_Y) + "("}, ["."], "may be in use at test_a.py"),
        ({"mixin.py": f"class Mixin:\n    def test_it(self):\n        {EXCLUDES_Y}\n"}, ["."], "at mixin.py:3"),
        ({WHITELIST: "NOT_CHECK_OP_LIST = [('a'), 'mul']\n"}, ["."], "cannot edit"),
    ],
)
def test_refusals(tree, flag, files, args, reason):
    before = content(tree.write({WHITELIST: whitelist(["kron", "a"], ["mul"])} | files))
    ran = tree.run("audit", *args, flag)
    assert (ran.status, ran.out, content(tree)) == (2, "", before)
    assert reason in ran.err


def test_a_dangling_test_might_use_the_entry(tree):
    os.symlink("gone.py", tree.write({WHITELIST: whitelist(["a"])}).path / "op_test.py")
    assert tree.run("audit", ".", "--diff").status == 0
    os.symlink("gone.py", "test_a.py")
    assert "may be in use at test_a.py" in tree.run("audit", ".", "--diff").err


def test_the_bundled_whitelist_is_not_the_projects_to_shrink(tree):
    os.remove(WHITELIST)
    ran = tree.run("audit", ".", "--diff")
    assert (ran.status, ran.out) == (2, "") and "bundled" in ran.err
    steps = {each["next_step"] for each in tree.run("audit", ".", "--format", "json").json["whitelist_entries"]}
    assert steps == {"none", "add a test that checks `Y` in cpu/"}
    assert "2 entries in use" in (text := tree.run("audit", ".").out) and "remove" not in text


def test_a_whitelist_that_links_share_keeps_what_any_of_their_tests_uses(repository):
    repository.write({WHITELIST: whitelist(["a", "lerp"], ["mul"]), "vendor/test_a.py": op_test(EXCLUDES_Y)})
    os.symlink("../white_list", "vendor/white_list")
    assert [repository.run("audit", each, "--fix").status for each in ("tests", "vendor", ".")] == [2, 2, 0]
    assert content(repository) == whitelist(["lerp"], ["mul"]).encode()


def test_a_sparse_checkout_is_part_of_a_tree(repository):
    repository.git("sparse-checkout", "set", "white_list")
    assert "This checkout is sparse" in repository.run("audit", ".", "--fix").err


@pytest.mark.parametrize("path", ["cpu", "."])
def test_the_frameworks_own_source_is_no_test(tree, path):
    library = "def gradients(x, no_grad_set=None):\n    return gradients(x, no_grad_set={x})\ngradients(1)\n"
    tree.write({"lib/backward.py": library, "tools/port.py": "print('OpTest, skip_check_grad_ci')\n"})
    assert tree.write({WHITELIST: whitelist(["kron", "a"], ["mul"])}).run("audit", path, "--fix").status == 0
    assert content(tree) == whitelist(["kron"], ["mul"]).encode()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def test_it(self):", "def test_it(self):\n        self.skipTest('flaky')"),
        ("def test_it(self):", "def test_it(self):\n        raise unittest.SkipTest('flaky')"),
        ("def test_it(self):", "def test_it(self):\n        pytest.skip('flaky')"),
        ("def setUp(self):", "def setUp(self):\n        self.skipTest('flaky')"),
        ("    def setUp(", "    @classmethod\n    def setUpClass(cls): raise unittest.SkipTest\n    def setUp("),
        ("class TestOp", "raise unittest.SkipTest\nclass TestOp"),
        ("    def test_it", "    @unittest.skip('flaky')\n    def test_it"),
        ("    def test_it", "    def off(test): return lambda self: self.skipTest('')\n    @off\n    def test_it"),
    ],
    ids=["skipTest", "SkipTest", "pytest.skip", "in setUp", "in setUpClass", "in the module", "decorator", "wrapper"],
)
def test_a_skipped_test_keeps_its_entry(project, old, new):
    project.write({"test_a.py": "import pytest, unittest\n" + op_test(EXCLUDES_Y, op="kron").replace(old, new)})
    assert project.run("audit", ".", "--fix").status == 0
    assert content(project).decode() == whitelist(["kron"])


def test_each_skipped_subclass_keeps_the_entry_of_its_own_op(project):
    source = op_test("self.skipTest('flaky')", EXCLUDES_Y, op="kron")
    source += "class TestMul(TestOp):\n    def setUp(self): self.op_type = 'mul'\n"
    assert project.write({"test_a.py": source}).run("audit", ".", "--fix").status == 0
    assert content(project).decode() == whitelist(["kron"], ["mul"])


def test_a_linked_folder_with_tests_is_named_and_stops_the_fix(project):
    project.write({"../device/deep/test_a.py": op_test(EXCLUDES_Y, op="kron"), "test_b.py": op_test()})
    os.symlink("../device", "device")
    assert "Skipped as a linked folder: device." in project.run(".").out
    ran = project.run("audit", ".", "--fix")
    assert ran.status == 2 and "linked folder `device`" in ran.err
    assert content(project).decode() == whitelist(["kron"], ["mul"])
    assert "linked folder" not in project.run(".", "device").out
    assert project.run("audit", ".", "device", "--fix").status == 0
    assert content(project).decode() == whitelist(["kron"])


@pytest.mark.parametrize(("target", "status"), [("../data", 0), (".", 0), ("cpu", 0), ("../not_checked_out", 2)])
def test_a_link_stops_the_fix_only_where_unseen_tests_may_lie(tree, target, status):
    tree.write({"../data/prepare.py": ""})
    os.symlink(target, "link-2.6")
    assert tree.run("audit", ".", "--fix").status == status


def test_a_sparse_checkout_that_leaves_out_no_test(repository):
    repository.commit({"docs/conf.py": "project = 'x'"})
    repository.git("sparse-checkout", "set", "white_list", "tests")
    assert repository.run("audit", ".", "--fix").status == 0


@pytest.mark.parametrize(("path", "status"), [("tests/vendor", 2), ("third_party/eigen", 0)])
def test_a_submodule_among_the_tests_that_is_not_checked_out(repository, path, status):
    repository.write({".gitmodules": f'[submodule "a"]\npath = {path}\n'})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")
    assert repository.run("audit", ".", "--fix").status == status


@pytest.mark.parametrize(("pattern", "path"), [("test_local.py", "test_local.py"), ("local/", "local/a/test_a.py")])
def test_an_entry_that_only_an_ignored_test_uses_is_kept(repository, pattern, path):
    repository.commit({".gitignore": pattern, WHITELIST: whitelist(["kron", "idle"], ["mul"])})
    ran = repository.write({path: op_test(EXCLUDES_Y, op="kron")}).run("audit", ".", "--fix")
    assert (repository.path / WHITELIST).read_text() == whitelist(["kron"], ["mul"])
    assert f"Kept `kron` in {WHITELIST}, since {path}:11:14 may need it." in ran.err


def test_an_ignored_copy_with_its_own_whitelist_keeps_nothing(repository):
    repository.commit({".gitignore": "build/"})
    copy = {f"build/{WHITELIST}": whitelist(["kron"]), "build/test_a.py": op_test(EXCLUDES_Y, op="kron")}
    repository.write(copy).run("audit", ".", "--fix")
    assert "kron" not in (repository.path / WHITELIST).read_text()

"""What `review` says of edits that weaken a gradient check, and of those that do not."""

import os

import pytest
from reviewing import lost, on_main, rest, review

TEST, CMAKE, HARNESS = "ops/test_mv_op.py", "ops/CMakeLists.txt", "ops/op_test.py"
THRESHOLDS = "white_list/op_threshold_white_list.py"
CALL = 'self.check_grad(["X", "Vec"], "Out", max_relative_error=0.01)'
METHOD = "    def test_grad(self):\n        self.check_grad("
HALF = '@unittest.skipIf(not paddle.is_compiled_with_cuda(), "needs a GPU")'
WIDE = "class Wide(Single):\n    size = 99\n"
FILES = {
    TEST: f"""import os, unittest
import numpy as np
import paddle
from op_test import OpTest

class Single(OpTest):
    kind, size = "float32", 9
    def setUp(self):
        self.op_type = "mv"
        self.inputs = {{"X": np.ones((9, self.size), self.kind), "Vec": np.ones(self.size, self.kind)}}
        self.outputs = {{"Out": np.ones(9, self.kind)}}
    def test_grad(self):
        {CALL}

{WIDE}
class Double(Single):
    kind = "float64"

{HALF}
class Half(Single):
    kind = "float16"
    def test_grad(self):
        self.check_grad_with_place(paddle.CUDAPlace(0), ["X", "Vec"], "Out")
""",
    CMAKE: 'file(GLOB OPS "test_*.py")\nstring(REPLACE ".py" "" OPS "${OPS}")\n# here\n'
    "foreach(OP ${OPS})\n  py_test_modules(${OP} MODULES ${OP})\nendforeach()\n",
    "ops/test_other.py": "",
    THRESHOLDS: "NEED_FIX_FP64_CHECK_GRAD_THRESHOLD_OP_LIST = [\n    'svd',\n]\n",
    HARNESS: """import unittest, paddle
from paddle.base import core
LIMIT = 1
def numeric(test):
    assert not test is None
    test.label = f"{str(test)}_0"
    test.cast(core.VarDesc.VarType.FP32)
    total = LIMIT
    print("the sum is %d" % total)
    paddle.set_flags({"FLAGS_new_ir": True})
    return 1 if total < 1 else total
class OpTest(unittest.TestCase):
    def check_output(self):
        assert self.outputs
    def check_grad(self, inputs_to_check, output_names, no_grad_set=None, max_relative_error=0.005):
        assert numeric(self) < max_relative_error, "too far"
""",
}
BOTH = "`Vec` and `X` of `mv` are"
COMPARED = (
    "Other tests check the same inputs on the same devices, in the same dtypes and modes, and as tightly. "
    "Shapes, values and attributes were not compared."
)
GPU_ONLY = f"{BOTH} now checked only on a GPU in float16"


@pytest.fixture
def ops(repository):
    on_main(repository, FILES)
    return repository


def edit(repository, old, new, path=TEST):
    text = (repository.path / path).read_text()
    assert old in text
    return repository.write({path: text.replace(old, new, 1).encode()})


# The edit, the kind of its one loss, and the start of its message.
WEAKENINGS = {
    "tolerance": (
        ("0.01", "0.9"),
        "looser-tolerance",
        f"{BOTH} now checked in float32 at a tolerance of 0.9, not 0.01: `max_relative_error` goes from 0.01 to 0.9",
    ),
    "tolerance of one class": (
        (WIDE, f"{WIDE}    def test_grad(self):\n        {CALL.replace('0.01', '0.5')}\n"),
        "looser-tolerance",
        f"{BOTH} checked less in `Wide`: `max_relative_error` goes from 0.01 to 0.5",
    ),
    "skip": ((METHOD, f'    @unittest.skip("flaky")\n{METHOD}'), "not-run", f"{GPU_ONLY}: `test_grad` is skipped"),
    "skip of one class": ((WIDE, f'@unittest.skip("flaky")\n{WIDE}'), "not-run", f"{BOTH} checked less in `Wide`: "),
    "skip on a condition": (
        (METHOD, f'    @unittest.skipIf(os.getenv("CI"), "slow")\n{METHOD}'),
        "conditional",
        f"{BOTH} now checked in float32 only under a condition: ",
    ),
    "skip on ROCm": (
        (METHOD, f'    @unittest.skipIf(paddle.is_compiled_with_rocm(), "fails")\n{METHOD}'),
        "conditional",
        f"{BOTH} now checked in float32 only under a condition: ",
    ),
    "branch on the environment": (
        (CALL, f'if os.getenv("NIGHTLY") == "1":\n            {CALL}'),
        "conditional",
        f"{BOTH} now checked in float32 only under a condition: the check hangs on `os.environ`",
    ),
    "return on a platform": (
        (CALL, f'if os.name == "nt":\n            return\n        {CALL}'),
        "conditional",
        f"{BOTH} now checked in float32 only under a condition: the check hangs on `os.name`",
    ),
    "expected failure": ((METHOD, f"    @unittest.expectedFailure\n{METHOD}"), "not-run", GPU_ONLY),
    "swallowed": (
        (CALL, f"try:\n            {CALL}\n        except AssertionError:\n            pass"),
        "not-run",
        GPU_ONLY,
    ),
    "early return": ((CALL, f"self.check_output()\n        return\n        {CALL}"), "not-run", GPU_ONLY),
    "no longer a test": (("def test_grad", "def _test_grad"), "not-run", GPU_ONLY),
    "commented out": ((CALL, f"self.check_output()  # {CALL}"), "check-removed", GPU_ONLY),
    "emptied": ((WIDE, f"{WIDE}    def test_grad(self):\n        pass\n"), "emptied-test", f"{BOTH} checked less"),
    "only_check_prim": (("0.01)", "0.01, only_check_prim=True)"), "only_check_prim", GPU_ONLY),
    "input": (('check_grad(["X", "Vec"]', 'check_grad(["X"]'), "check-removed", "`Vec` of `mv` is now checked only"),
    "dtype": (
        ('"float64"', '"float32"'),
        "dtype-lost",
        f"{BOTH} no longer checked in float64: float64 gives way to float32 in `Double`",
    ),
    "half widened": (('"float16"', '"float32"'), "dtype-lost", f"{BOTH} no longer checked in float16"),
    "device guard": (
        (CALL, f"if paddle.is_compiled_with_cuda():\n            {CALL}"),
        "device-lost",
        f"{BOTH} now checked only on a GPU in float16, float32 and float64: the CPU is now left out in ",
    ),
    "CPU alone": (
        ("self.check_grad([", "self.check_grad_with_place(paddle.CPUPlace(), ["),
        "device-lost",
        f"{BOTH} no longer checked on a GPU in float32",
    ),
    "shadowed": (
        (HALF, f"class Double(unittest.TestCase):\n    pass\n{HALF}"),
        "not-run",
        f"{BOTH} no longer checked in float64: ",
    ),
    "class deleted": (
        ('class Double(Single):\n    kind = "float64"', ""),
        "test-removed",
        f"{BOTH} no longer checked in float64: the change removes `Double`",
    ),
    "dropped": (
        ("# here", "list(REMOVE_ITEM OPS test_mv_op)", CMAKE),
        "not-run",
        f"{BOTH} no longer checked in ops/: CMake drops `test_mv_op`",
    ),
    "dropped without a GPU": (
        ("# here", "if(NOT WITH_GPU)\nlist(REMOVE_ITEM OPS test_mv_op)\nendif()", CMAKE),
        "device-lost",
        f"{BOTH} now checked only on a GPU in float16, float32 and float64: CMake drops",
    ),
    "dropped on Windows": (
        ("# here", "if(WIN32)\nlist(REMOVE_ITEM OPS test_mv_op)\nendif()", CMAKE),
        "conditional",
        f"{BOTH} now checked in float16 only under a condition: CMake drops `test_mv_op` in some builds",
    ),
    "threshold": (
        ("'svd',", "'svd', 'mv',", THRESHOLDS),
        "looser-tolerance",
        f"{BOTH} now checked in float64 at a tolerance of 0.01, not 1e-07: `mv` is added to NEED_FIX_FP64",
    ),
    "harness": (("assert numeric", "assert self.op_type or numeric", HARNESS), "harness-changed", "any check made"),
    "harness's dtype": (("VarType.FP32", "VarType.FP16", HARNESS), "harness-changed", "any check made"),
    "harness's check renamed": (
        ("def check_grad(", "def check_gradient(", HARNESS),
        "harness-changed",
        "any check made",
    ),
    "harness's floor": (("1 if total < 1", "1 if total > 1", HARNESS), "harness-changed", "any check made"),
    "harness's default": (("0.005", "0.5", HARNESS), "harness-changed", "any check made"),
    "harness's constant": (
        ("LIMIT = 1", "LIMIT = 0", HARNESS),
        "harness-changed",
        f"any check made through {HARNESS} may be weaker: the change edits `LIMIT`",
    ),
}


@pytest.mark.parametrize("name", WEAKENINGS)
def test_a_weakening_is_one_loss(ops, name):
    swap, kind, start = WEAKENINGS[name]
    assert [(found, message[: len(start)]) for found, message in lost(edit(ops, *swap))] == [(kind, start)]


SPLIT = CALL.replace(', "Vec"', "") + "\n    def test_vec(self):\n        " + CALL.replace('"X", ', "")
HARMLESS = {
    "tighter": [("0.01", "0.001")],
    "float32 to float64": [('"float32"', '"float64"')],
    "renamed class": [("Double", "Float64")],
    "renamed test": [("test_grad", "test_check_grad")] * 2,
    "split": [(CALL, SPLIT), ('"float16"', '"float16"\n    test_vec = None')],
    "reformatted": [('["X", "Vec"], "Out", ', "\n  ('Vec', 'X'),  # both\n 'Out', ")],
    "tolerance that the harness overrules": [
        ('"float64"', f'"float64"\n    def test_grad(self):\n        {CALL[:-5]}0.9)')
    ],
    "a new test that is skipped": [(WIDE, f'{WIDE}@unittest.skip("soon")\nclass New(Single):\n    size = 1\n')],
    "guard made exact": [
        ("with_cuda()", "with_cuda() or not paddle.base.core.is_float16_supported(paddle.CUDAPlace(0))")
    ],
    "branch that ends before the check": [(CALL, f'if os.getenv("LOUD"):\n            print()\n        {CALL}')],
    "guard dropped": [(HALF, "")],
    "run by name": [("# here", "list(REMOVE_ITEM OPS test_mv_op)\npy_test_modules(a MODULES test_mv_op)", CMAKE)],
    "harness's prose": [("def numeric(test):", 'def numeric(test):  # one\n    """Sum."""', HARNESS)],
    "harness's formatting": [("not test is None", "not (test is None)", HARNESS)],
    "harness's forward check": [("assert self.outputs", "assert self.inputs", HARNESS)],
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_edit_is_no_loss(ops, name):
    for swap in HARMLESS[name]:
        edit(ops, *swap)
    assert lost(ops) == []
    assert "No approval needed" in ops.run("review", "--base", "main", "--gate", "coverage").out


@pytest.mark.parametrize("target", ["ops/test_matvec_op.py", "linalg/test_mv_op.py", "linalg/test_matvec_op.py"])
def test_a_moved_file_is_no_loss_unless_it_is_weakened_too(ops, target):
    os.renames(TEST, target)
    assert lost(ops) == []
    assert [kind for kind, _ in lost(edit(ops, "0.01", "0.9", target))] == ["looser-tolerance"]


def test_a_harness_that_is_patched_below_its_class(ops):
    assert "harness-changed" in dict(lost(edit(ops, '"too far"\n', '"too far"\nOpTest.check_grad = print\n', HARNESS)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("too far", "too far off"),
        ('f"{str(test)}_0"', 'f"{str(test)}_1"'),
        ("FLAGS_new_ir", "FLAGS_pir"),
        ("core.VarDesc.VarType.FP32", "paddle.float32"),
        ("1 if total < 1 else total", "max(total, 1)"),
    ],
)
def test_any_other_edit_to_the_checking_code_is_gated(ops, old, new):
    assert [kind for kind, _ in lost(edit(ops, old, new, HARNESS))] == ["harness-changed"]


def test_an_old_dodge_is_not_new_under_other_names(ops):
    on_main(ops, {TEST: FILES[TEST].replace(WIDE, f"{WIDE}    no_need_check_grad = True\n")})
    edit(ops, "Wide", "Broad").git("mv", TEST, "ops/test_matvec_op.py")
    assert lost(ops) == []


def test_a_second_condition_is_a_loss_too(ops):
    on_main(ops, {TEST: FILES[TEST].replace(WIDE, f'@unittest.skipIf(os.name == "nt", "fails")\n{WIDE}')})
    edit(ops, WIDE, f'{WIDE}    @unittest.skipIf(os.getenv("CI"), "slow")\n    def test_grad(self):\n        {CALL}\n')
    assert lost(ops) == [("conditional", f"{BOTH} checked less in `Wide`: `test_grad` is skipped under a condition")]


def test_a_file_renamed_out_of_cmakes_sight(ops):
    os.rename(TEST, "ops/mv_test.py")
    assert lost(ops) == [("not-run", f"{BOTH} no longer checked in ops/: CMake does not run `mv_test`")]


def test_one_backend_does_not_make_up_for_another(ops):
    on_main(ops, {"xpu/test_mv.py": FILES[TEST]})
    os.remove(TEST)
    assert lost(ops) == [("test-removed", f"{BOTH} no longer checked in ops/: {TEST} is deleted")]


def test_inputs_that_nothing_checks_are_an_entry_each_and_one_line(ops):
    os.remove(TEST)
    assert [(each["kind"], each["subject"]) for each in review(ops)["coverage_lost"]] == [
        ("no-longer-checked", "Vec"),
        ("no-longer-checked", "X"),
    ]
    assert (
        f"no test checks `Vec` and `X` of `mv` any more: {TEST} is deleted" in ops.run("review", "--base", "main").out
    )


def test_a_class_that_others_make_up_for_is_a_note(ops):
    report = review(edit(ops, WIDE, ""))
    assert (report["coverage_lost"], report["notes"]) == (
        [],
        [f"The change removes `Wide` from {TEST}. {COMPARED}"],
    )


def test_a_dtype_that_another_class_still_has_is_a_note(ops):
    report = review(edit(ops, WIDE, f'{WIDE}    kind = "float16"\n'))
    assert (report["coverage_lost"], report["notes"]) == ([], [f"float32 gives way to float16 in `Wide`. {COMPARED}"])


def test_a_cause_in_a_base_class_is_given_once_for_all_files(ops):
    on_main(ops, {"ops/test_more.py": "import test_mv_op\nclass More(test_mv_op.Single):\n    size = 3\n"})
    (loss,) = review(edit(ops, METHOD, f'    @unittest.skip("flaky")\n{METHOD}'))["coverage_lost"]
    assert (loss["path"], loss["line"], loss["classes"]) == (TEST, 12, ["Double", "More", "Single", "Wide"])
    assert loss["inputs"] == [{"op_type": "mv", "input": name, "backend": "ops"} for name in ("Vec", "X")]


@pytest.mark.parametrize(("old", "new"), [("0.01", "limit()"), ('check_grad(["X", "Vec"]', "check_grad(names()")])
def test_what_can_no_longer_be_determined_is_said(ops, old, new):
    report = review(edit(edit(ops, "import paddle", "import paddle\nfrom elsewhere import limit, names"), old, new))
    assert report["coverage_lost"] == [] and "can no longer be determined" in report["notes"][0]


def test_the_worst_loss_comes_first(ops):
    edit(edit(ops, WIDE, f'@unittest.skip("flaky")\n{WIDE}'), '"float16"', '"float32"')
    assert [kind for kind, _ in lost(ops)] == ["dtype-lost", "not-run"]


def test_without_the_gate_a_loss_passes_but_not_as_needing_nothing(ops):
    ran = edit(ops, "0.01", "0.9").run("review", "--base", "main")
    assert ran.status == 0 and "No approval needed" not in ran.out and "`--gate coverage`" in ran.out


@pytest.mark.parametrize("is_configured", [False, True])
def test_the_gate_takes_an_approval_of_the_loss_as_it_now_stands(ops, is_configured):
    on_main(ops, {"pyproject.toml": "[tool.no-grad-lint]\n" + "gate = ['coverage']" * is_configured})
    flags = [] if is_configured else ["--gate", "coverage"]

    def status(*reviews):
        return review(ops, *flags, reviews=list(reviews))["status"]

    early = ops.commit({"pyproject.toml": ""})
    approved = edit(ops, "0.01", "0.1").commit()
    assert [status(), status(rest(early)), status(rest(approved, login="author")), status(rest(approved))] == [
        1,
        1,
        1,
        0,
    ]
    edit(ops, "Wide", "Broad").commit()
    assert status(rest(approved)) == 0
    edit(ops, "0.1", "0.2").commit()
    assert status(rest(approved)) == 1


RUN_BY_NAME = "py_test_modules(a MODULES test_mv_op)\n"
OTHER = "py_test_modules(b MODULES test_other)\n"
FROM_A_LIST = "file(STRINGS ../ci/run.txt OPS)\n" + FILES[CMAKE].partition("# here\n")[2]
THROUGH_A_SCRIPT = OTHER + "add_test(NAME a COMMAND bash run.sh)\n"


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ({CMAKE: FROM_A_LIST, "ci/run.txt": "test_mv_op\ntest_other\n"}, {"ci/run.txt": "test_other\n"}, "not-run"),
        ({CMAKE: THROUGH_A_SCRIPT, "ops/run.sh": "python test_mv_op.py"}, {"ops/run.sh": ""}, "not-run"),
        (
            {CMAKE: FILES[CMAKE].replace("# here", "include(more.cmake)"), "ops/more.cmake": ""},
            {"ops/more.cmake": "unset(OPS)"},
            "not-run",
        ),
        ({CMAKE: f"include(CTest)\n{RUN_BY_NAME}{OTHER}"}, {CMAKE: f"include(CTest)\n{OTHER}"}, "conditional"),
        ({}, {CMAKE: FILES[CMAKE].partition("# here")[0]}, "conditional"),
        ({}, {CMAKE: ""}, "conditional"),
        ({"CMakeLists.txt": "add_subdirectory(ops)"}, {"CMakeLists.txt": ""}, "not-run"),
        (
            {},
            {CMAKE: FILES[CMAKE].replace("# here", "string(CONCAT A test_mv _op)\nlist(REMOVE_ITEM OPS ${A})")},
            "conditional",
        ),
        ({}, {CMAKE: FILES[CMAKE].replace("# here", "message(STATUS OPS)")}, None),
    ],
)
def test_any_file_that_decides_which_tests_run_is_watched(ops, before, after, kind):
    on_main(ops, before)
    assert [found for found, _ in lost(ops.write(after))] == ([kind] if kind else [])

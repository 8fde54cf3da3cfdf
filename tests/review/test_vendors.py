"""What `review` and `audit` make of a vendor's folder: its disable lists, and its own device."""

import os

import pytest
from paddle_tree import BACKWARD, ON_NPU, OPS, backward, check, forward, registration, suite_of
from reviewing import lost, on_main, review, swap

TEST = "backends/npu/tests/unittests/test_mv_op_npu.py"
LIST = "backends/npu/tools/disable_ut_npu"
OTHER_CHIP = "backends/npu/tools/disable_ut_npu_910b"
IGNORE = "backends/npu/tests/ignore.txt"
DISABLED = "no test checks `X` of `mv` any more: `test_mv_op_npu` is on the disable list"
ON_DEVICE = check("X", place=ON_NPU)


@pytest.fixture
def vendor(repository):
    on_main(repository, {TEST: suite_of("mv", "X", ON_DEVICE, dtype="float32")})
    return repository


def messages(repository):
    return [message for _, message in lost(repository)]


@pytest.mark.parametrize("path", [LIST, IGNORE])
@pytest.mark.parametrize(
    "text",
    [b"test_a\ntest_mv_op_npu\n", b"\xef\xbb\xbftest_mv_op_npu \r\n\r\n", b"test_a\rtest_mv_op_npu", b"test_m.*\n(\n"],
)
def test_a_test_is_put_on_a_disable_list(vendor, path, text):
    message, *_ = messages(vendor.write({path: text}))
    assert message.endswith(f"`test_mv_op_npu` is on the disable list `{path.rpartition('/')[2]}`")


@pytest.mark.parametrize(
    "files",
    [
        {LIST: "test_mv_op\n# test_mv_op_npu\n"},
        {"backends/mlu/tools/disable_ut_mlu": "test_mv_op_npu\n"},
        {"docs/ignore.txt": "test_mv_op_npu\n"},
    ],
)
def test_a_list_that_does_not_name_it(vendor, files):
    assert lost(vendor.write(files)) == []


def test_each_chip_has_a_list_of_its_own(vendor):
    on_main(vendor, {LIST: "", OTHER_CHIP: ""})
    assert [kind for kind, _ in lost(vendor.write({LIST: "test_mv_op_npu\n"}))] == ["conditional"]
    on_main(vendor, {LIST: "test_mv_op_npu\n"})
    (loss,) = review(vendor.write({OTHER_CHIP: "test_mv_op_npu\n"}))["coverage_lost"]
    assert (loss["kind"], loss["path"], loss["line"]) == ("not-run", OTHER_CHIP, 1)


def test_the_config_names_another_list(vendor):
    on_main(vendor, {"pyproject.toml": '[tool.no-grad-lint]\ndisable-lists = ["ci/skip"]\n', "ci/skip": ""})
    assert [kind for kind, _ in lost(vendor.write({"ci/skip": "test_mv_op_npu\n"}))] == ["not-run"]
    assert [op["op_type"] for op in vendor.run("audit", "backends", "--format", "json").json["ops_not_run"]] == ["mv"]
    (vendor.path / "ci/skip").unlink()
    assert "`disable-lists` names ci/skip, which is not a file" in vendor.run("audit", "backends").err
    assert "`disable-lists` names ci/skip, which is not a file" in messages(vendor)[0]


def test_a_list_that_is_not_utf8_is_an_error_and_its_repair_is_reviewed(vendor):
    broken = "test_a\n".encode("utf-16")
    assert f"{LIST} is not UTF-8" in vendor.write({LIST: broken}).run("audit", "backends").err
    on_main(vendor, {LIST: broken})
    assert lost(vendor.write({LIST: "test_a\n"})) == []


CMAKE, RUN_LIST = "backends/npu/tests/CMakeLists.txt", "backends/npu/tests/default.txt"
BORROWS = """set(PADDLE ${CMAKE_CURRENT_LIST_DIR}/../../../Paddle/test/legacy_test)
file(GLOB_RECURSE SCRIPTS unittests/*.py)
file(STRINGS default.txt NAMES)
foreach(name ${NAMES})
  list(APPEND SCRIPTS ${PADDLE}/${name}.py)
endforeach()
list(REMOVE_ITEM SCRIPTS ${PADDLE}/test_min_op.py)
foreach(script ${SCRIPTS})
  add_test(NAME one COMMAND sh -c "python ${script} > log")
endforeach()
"""
NAMES = "test_sum_op\ntest_max_op\ntest_min_op\n"
RUNS_ALL = {
    "backends/npu/tests/run.sh": "python runner.py --path Paddle/test/legacy_test \\\n  --skip disabled_test.txt\n",
    "backends/npu/tests/disabled_test.txt": "test_audio*\n",
}
DEFINED = {OPS: forward("mv", "x"), BACKWARD: backward("mv", "x")}


@pytest.fixture
def borrower(vendor):
    on_main(vendor, {CMAKE: BORROWS, RUN_LIST: NAMES, IGNORE: ""})
    return vendor


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        ({IGNORE: "test_max_op\ntest_sum_op.py\n"}, ["test_max_op, test_sum_op"]),
        ({LIST: "test_max_op\n"}, ["test_max_op"]),
        ({"backends/npu/tests/skipped.txt": "test_other_op\n"}, ["test_other_op"]),
        ({RUN_LIST: "test_max_op\n"}, ["test_sum_op"]),
        ({CMAKE: BORROWS.replace("test_min_op", "test_sum_op")}, ["test_sum_op"]),
        ({CMAKE: BORROWS.replace("test_min_op", "nothing"), IGNORE: "test_min_op\n"}, []),
        ({RUN_LIST: NAMES + "test_prod_op\n"}, []),
        ({RUN_LIST: "test_max_op\n", "backends/npu/tests/unittests/test_sum_op_npu.py": "# grad"}, []),
        ({RUN_LIST: "test_max_op\n", "backends/npu/tests/parked/test_sum_op_npu.py": "# grad"}, ["test_sum_op"]),
        (
            {
                CMAKE: BORROWS.replace(
                    "file(STRINGS default.txt NAMES)", "if(ALL)\nfile(STRINGS default.txt NAMES)\nendif()"
                )
            },
            ["test_sum_op, test_max_op"],
        ),
    ],
)
def test_a_borrowed_test_that_no_longer_runs(borrower, files, subjects):
    assert [loss["subject"] for loss in review(borrower.write(files))["coverage_lost"]] == subjects


@pytest.mark.parametrize(
    ("files", "is_lost"),
    [
        ({}, True),
        ({RUN_LIST: NAMES + "test_mv_op\n"}, False),
        ({RUN_LIST: NAMES + "test_mv_op\n", IGNORE: "test_mv_op\n"}, True),
        (RUNS_ALL, True),  # which does not tell that Paddle has a test of the op
        (RUNS_ALL | DEFINED, False),
        (RUNS_ALL | DEFINED | {"backends/npu/tests/run.sh": "# legacy_test disabled_test.txt"}, True),
        (RUNS_ALL | DEFINED | {"backends/npu/tests/disabled_test.txt": "test_m*\n"}, True),
    ],
)
def test_a_test_that_a_borrowed_one_replaces(borrower, files, is_lost):
    (borrower.path / TEST).unlink()
    assert ("no-longer-checked" in dict(lost(borrower.write(files)))) == is_lost


def test_a_list_for_paddles_tests_leaves_the_vendors_own_alone(vendor):
    on_main(vendor, RUNS_ALL)
    assert "`mv`" not in "".join(messages(vendor.write({"backends/npu/tests/disabled_test.txt": "test_mv_op_npu\n"})))


def test_a_kernel_that_a_borrowed_test_may_check_is_not_listed(borrower):
    borrower.write({"backends/npu/kernels/a.cc": "".join(registration(f"{op}_grad", "npu") for op in ("max", "min"))})
    (kernels,) = borrower.run("audit", "backends", "--format", "json").json["kernels"]
    assert ([each["kernel"] for each in kernels["unchecked"]], kernels["borrows_tests"]) == (["min_grad"], True)


def test_a_test_that_is_moved_to_a_folder_which_cmake_does_not_collect(borrower):
    os.renames(TEST, TEST.replace("unittests", "unittests/deeper"))
    assert lost(borrower) == []
    os.renames(TEST.replace("unittests", "unittests/deeper"), TEST.replace("unittests", "parked"))
    assert messages(borrower)[0].endswith("CMake collects no test from `parked`")


def test_reaching_the_vendors_device_is_a_gain_and_leaving_it_a_loss(vendor):
    swap(vendor, TEST, ON_DEVICE, check("X"))
    assert [kind for kind, _ in lost(vendor)] == ["device-lost"]
    on_main(vendor, {TEST: suite_of("mv", "X", check("X"))})
    assert lost(vendor.write({TEST: suite_of("mv", "X", ON_DEVICE, dtype="float32")})) == []


def test_outside_a_vendors_folder_the_cpu_is_missed(repository):
    on_main(repository, {"test/test_mv_op.py": suite_of("mv", "X", check("X"))})
    assert [kind for kind, _ in lost(swap(repository, "test/test_mv_op.py", check("X"), ON_DEVICE))] == ["device-lost"]


def test_check_grad_reaches_the_device_under_a_harness_that_adds_it(vendor):
    harness = (
        "import paddle\nclass OpTest:\n    def _get_places(self):\n        return [paddle.CustomPlace('npu', 0)]\n"
    )
    on_main(vendor, {"backends/npu/tests/unittests/op_test.py": harness})
    assert lost(swap(vendor, TEST, ON_DEVICE, check("X"))) == []


def test_a_missing_harness_is_taken_to_add_the_device_if_the_test_imports_its_newer_helpers(vendor):
    swap(swap(vendor, TEST, ON_DEVICE, check("X")), TEST, "import OpTest", "import OpTest, is_custom_device")
    assert lost(vendor) == []


@pytest.mark.parametrize(("kernel", "is_lost"), [("mv", False), ("concat_grad", True)])
def test_a_vendor_with_no_gradient_kernel_at_all_has_no_gradient_to_check(vendor, kernel, is_lost):
    on_main(vendor, {"backends/npu/kernels/a.cc": registration(kernel, "npu")})
    assert bool(lost(swap(vendor, TEST, ON_DEVICE, "self.check_output()"))) == is_lost
    assert bool(lost(swap(vendor, TEST, "self.check_output()", "pass\n    no_need_check_grad = True"))) == is_lost

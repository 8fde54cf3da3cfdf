"""What `review` and `audit` make of a vendor's folder: its disable lists, and its own device."""

import pytest
from paddle_tree import ON_NPU, check, registration, suite_of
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
    (message,) = messages(vendor.write({path: text}))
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
    assert "`disable-lists` names ci/skip, which is not a file" in review(vendor)["notes"][0]


def test_a_list_that_is_not_utf8_is_an_error_and_its_repair_is_reviewed(vendor):
    broken = "test_a\n".encode("utf-16")
    assert f"{LIST} is not UTF-8" in vendor.write({LIST: broken}).run("audit", "backends").err
    on_main(vendor, {LIST: broken})
    assert lost(vendor.write({LIST: "test_a\n"})) == []


def test_a_borrowed_test_is_put_on_a_list(vendor):
    on_main(vendor, {"backends/npu/tests/default.txt": "test_sum_op\ntest_max_op\n", IGNORE: "test_max_op\n"})
    vendor.write({IGNORE: "test_max_op\ntest_sum_op\ntest_never_run\n"})
    assert [(loss["subject"], loss["line"]) for loss in review(vendor)["coverage_lost"]] == [("test_sum_op", 2)]


def test_borrowed_tests_that_one_list_gains_are_one_loss(vendor):
    on_main(vendor, {"backends/npu/tests/default.txt": "test_sum_op\ntest_max_op\n", IGNORE: ""})
    (message,) = messages(vendor.write({IGNORE: "test_max_op\ntest_sum_op\n"}))
    assert message.endswith("the disable list `ignore.txt` gains `test_max_op` and `test_sum_op`")


def test_a_borrowed_test_that_cmake_left_out_may_move_to_a_list(vendor):
    cmake = "backends/npu/tests/CMakeLists.txt"
    removal = "list(REMOVE_ITEM TESTS ${PADDLE_TESTS}/test_sum_op.py)\n"
    on_main(vendor, {"backends/npu/tests/default.txt": "test_sum_op\ntest_max_op\n", IGNORE: "", cmake: removal})
    vendor.write({IGNORE: "test_max_op\ntest_sum_op\n", cmake: ""})
    assert [loss["subject"] for loss in review(vendor)["coverage_lost"]] == ["test_max_op"]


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

"""The strength of a check, given its setting."""

import itertools
from dataclasses import replace

import pytest

from no_grad_lint.evidence.strength import Strength, rank, shortfall, strength, weakness
from no_grad_lint.model.facts import GradCheck, Remark, Setting, Span
from no_grad_lint.project.policy import Options, Policies
from no_grad_lint.source.files import FileSystem

THRESHOLDS = "white_list/op_threshold_white_list.py"
LISTED = "NEED_FIX_FP64_CHECK_GRAD_THRESHOLD_OP_LIST = ['svd']"


def strength_of(project, op="mv", **setting):
    file = str(project.write({"test_a.py": ""}).path / "test_a.py")
    check = GradCheck(Span(file), Span(file), op, (), (), ("X",), None, False, setting=Setting(**setting))
    policy = Policies(Options(), FileSystem()).at(str(project.path))
    return strength(check, policy.schedule.of_file(file), policy, file)


@pytest.mark.parametrize(
    ("op", "dtype", "passed", "is_xpu", "tolerance"),
    [
        ("mv", "float64", 0.5, False, 1e-7),
        ("mv", "float64", None, False, 1e-7),
        ("svd", "float64", 0.5, False, 0.5),
        ("mv", "float32", 1e-9, False, 1e-9),
        ("mv", "float32", None, False, None),
        ("mv", "float16", 1e-9, False, 0.001),
        ("mv", "bfloat16", 0.005, False, 0.01),
        ("mv", "bfloat16", 0.5, False, 0.5),
        ("mv", "float16", 0.5, True, 0.1),
        ("mv", "float32", 0.5, True, 0.5),
        ("mv", None, 0.5, True, 0.5),
    ],
)
def test_the_tolerance_in_effect(project, op, dtype, passed, is_xpu, tolerance):
    project.write({THRESHOLDS: LISTED})
    assert strength_of(project, op, dtype=dtype, max_relative_error=passed, is_xpu=is_xpu).tolerance == tolerance


def test_a_threshold_list_that_cannot_be_read_leaves_it_undetermined(project):
    assert strength_of(project.write({THRESHOLDS: f"{LISTED} + more()"}), dtype="float64").tolerance is None


@pytest.mark.parametrize(("dtype", "passed", "atol"), [("float32", 5, 0), ("bfloat16", 5, 5), ("bfloat16", 0, 0.01)])
def test_atol_counts_only_in_bfloat16(project, dtype, passed, atol):
    assert strength_of(project, dtype=dtype, atol=passed).atol == atol


@pytest.mark.parametrize(
    ("condition", "devices", "expected"),
    [
        ("OFF", ("cpu", "gpu"), (("cpu", "gpu"), True, True)),
        ("ON", ("cpu", "gpu"), ((), False, False)),
        ("WIN32", ("cpu", "gpu"), (("cpu", "gpu"), True, False)),
        ("NOT WITH_GPU", ("cpu", "gpu"), (("gpu",), True, False)),
        ("NOT WITH_GPU", ("cpu",), (("cpu",), True, False)),
        ("WITH_GPU", ("gpu",), ((), False, False)),
    ],
)
def test_cmake_narrows_the_devices(project, condition, devices, expected):
    project.write({"CMakeLists.txt": f"set(OPS test_a)\nif({condition})\nlist(REMOVE_ITEM OPS test_a)\nendif()"})
    found = strength_of(project, devices=devices)
    assert (found.devices, found.counts, found.always_runs) == expected


def test_the_best_is_the_most_precise_of_those_that_count():
    skipped = Strength(("cpu",), "float64", 1e-7, obstacle=Remark(Span("a"), "it is skipped"))
    half, loose, tight = (
        Strength(("cpu",), *each) for each in (("float16", 1e-3), ("float32", 0.5), ("float32", 0.01))
    )
    assert sorted([skipped, half, loose, tight], key=rank) == [tight, half, loose, skipped]


PLAIN = Strength(("cpu", "gpu"), "float32", 0.01, passed_tolerance=0.01, modes_on=("check_pir",))
REMARK = Remark(Span("a"), "why")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, {}, "NONE"),
        ({}, {"obstacle": REMARK}, "NOT_RUN"),
        ({}, {"is_by_hand": True}, "BY_HAND"),
        ({"is_by_hand": True}, {"is_by_hand": True}, "NONE"),
        ({"order": 2}, {}, "ORDER"),
        ({}, {"order": 2}, "NONE"),
        ({}, {"dtype": "float64"}, "NONE"),
        ({}, {"dtype": None}, "NONE"),
        ({"dtype": "float64"}, {}, "DTYPE"),
        ({"dtype": "float16"}, {"dtype": "float64"}, "DTYPE"),
        ({}, {"dtype": "complex128"}, "DTYPE"),
        ({}, {"devices": ("cpu",)}, "DEVICE"),
        ({"own_device": "gpu"}, {"own_device": "gpu", "devices": ("gpu",)}, "NONE"),
        ({"own_device": "xpu"}, {"own_device": "xpu", "devices": ("xpu",), "dtype": "float16"}, "NONE"),
        ({"own_device": "xpu"}, {"own_device": "xpu", "dtype": "float16"}, "DTYPE"),
        ({}, {"tolerance": 0.02}, "TOLERANCE"),
        ({}, {"atol": 0.1}, "TOLERANCE"),
        ({}, {"tolerance": None}, "NONE"),
        ({"dtype": "float64", "tolerance": 1e-7}, {"dtype": None}, "NONE"),
        ({}, {"dtype": None, "passed_tolerance": 0.02}, "TOLERANCE"),
        ({}, {"modes_off": ("check_pir",)}, "MODE"),
        ({}, {"modes_off": ("check_dygraph",)}, "NONE"),
        ({}, {"conditions": (REMARK,)}, "CONDITION"),
        ({}, {"folder_conditions": (REMARK,)}, "CONDITION"),
        ({"conditions": (REMARK,)}, {"folder_conditions": (REMARK,)}, "NONE"),
    ],
)
def test_the_way_in_which_a_check_is_weaker(old, new, expected):
    assert weakness(replace(PLAIN, **old), replace(PLAIN, **new)).name == expected


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], "NOT_RUN"),
        ([{"devices": ("cpu",)}, {"devices": ("gpu",)}], "NONE"),
        ([{"devices": ("cpu",)}, {"devices": ("gpu",), "tolerance": 1}], "TOLERANCE"),
        ([{"devices": ("cpu",)}, {"dtype": "float16"}], "DEVICE"),
        ([{"dtype": "float64"}], "DTYPE"),
    ],
)
def test_how_far_several_checks_fall_short_of_one(others, expected):
    assert shortfall(PLAIN, [replace(PLAIN, **other) for other in others])[0].name == expected


def test_a_check_that_always_runs_is_graded_before_a_closer_one():
    ways = [{}, {"devices": ("gpu",)}, {"conditions": (REMARK,)}, {"is_by_hand": True}, {"own_device": "xpu"}]
    checks = [replace(PLAIN, tolerance=0.01 / (index + 1), **way) for index, way in enumerate(ways)]
    assert all(rank(better) < rank(worse) for better, worse in itertools.pairwise(checks))

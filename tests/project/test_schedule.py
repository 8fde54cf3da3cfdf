"""Which tests CMake runs. Where CMake is installed, it is asked too."""

import itertools
import random
import shutil
import subprocess

import pytest

from no_grad_lint.project.schedule import Schedule
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import Resolver

GLOB = """file(GLOB OPS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "test_*.py")
string(REPLACE ".py" "" OPS "${OPS}")
"""
LOOP = "\nforeach(OP ${OPS})\n  py_test_modules(${OP} MODULES ${OP})\nendforeach()\n"
DROP = "list(REMOVE_ITEM OPS test_a)"
RUN = "py_test_modules(a MODULES test_a)"
EVERY = ("cpu", "gpu", "xpu")


def under(condition, *lines):
    return "\n".join([f"if({condition})", *lines, "endif()"])


# What stands before the loop, the builds that run `test_a`, and whether that hangs on more than the device.
CASES = [
    ("", EVERY, False),
    (DROP, (), False),
    ("unset(OPS)", (), False),
    ('LIST(REMOVE_ITEM OPS\n  test_b  # why\n  "test_a")', (), False),
    (f"# {DROP}\n#[[\n{DROP}\n]]", EVERY, False),
    ("list(REMOVE_ITEM OPS test_a.py)\nlist(REMOVE_ITEM OTHER test_a)", EVERY, False),
    (f"{DROP}\n{RUN}", EVERY, False),
    (f"{DROP}\nlist(APPEND OPS test_a)", EVERY, False),
    ("set(SLOW test_a)\nforeach(ONE ${SLOW})\nlist(REMOVE_ITEM OPS ${ONE})\nendforeach()", (), False),
    ("set(SLOW test_a)\nforeach(ONE IN LISTS SLOW)\nlist(REMOVE_ITEM OPS ${ONE})\nendforeach()", (), False),
    ('list(FILTER OPS EXCLUDE REGEX "_a$")', (), False),
    (under("NOT WITH_GPU", DROP), ("gpu",), False),
    (under("WITH_GPU", DROP), ("cpu", "xpu"), False),
    (under("(NOT WITH_GPU) AND NOT (WITH_XPU)", DROP), ("gpu", "xpu"), False),
    (under("WIN32", DROP), EVERY, True),
    (under("NOT WITH_GPU OR WIN32", DROP), ("gpu",), True),
    (under("WIN32", DROP, RUN), EVERY, False),
    (under("WITH_GPU", "elseif(WITH_XPU)", "else()", DROP), ("gpu", "xpu"), False),
    (DROP + "\n" + under("WIN32", RUN, "else()", RUN), EVERY, False),
    (under("OFF", DROP), EVERY, False),
    (f"function(unused)\n{DROP}\nendfunction()", EVERY, False),
    (f"{DROP}\npy_test_modules(test_a MODULES test_b)", (), False),
    ("set(SLOW ON)\n" + under("SLOW", DROP), (), False),
    ("set(SLOW OFF)\n" + under("SLOW", DROP), EVERY, False),
    ("set(SLOW)\n" + under("WITH_GPU", "set(SLOW yes)") + "\n" + under("SLOW", DROP), ("cpu", "xpu"), False),
    ("set(SLOW ${WIN32})\n" + under("SLOW", DROP), EVERY, True),
    (f"function(run name)\npy_test_modules(x MODULES ${{name}})\nendfunction()\n{DROP}\nrun(test_a)", EVERY, False),
    (f"function(tell name)\nmessage(slow)\nendfunction()\n{DROP}\ntell(test_a)", (), False),
    (under("NOT WITH_XPU", "return()"), ("xpu",), False),
    ('list(FILTER OPS INCLUDE REGEX "_a$")', EVERY, False),
    ('list(FILTER OPS INCLUDE REGEX "_b$")', (), False),
    ('string(REGEX REPLACE "t_a" "t_b" OPS "${OPS}")', (), False),
    (under("EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/test_b.py", DROP), (), False),
    (under("EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/test_c.py", DROP), EVERY, False),
    ("get_filename_component(SLOW /far/test_a.py NAME_WE)\nlist(REMOVE_ITEM OPS ${SLOW})", (), False),
    (
        "foreach(OP ${OPS})\n"
        + under('OP STREQUAL "test_a"', "continue()")
        + "\npy_test_modules(x MODULES ${OP})\nendforeach()\nset(OPS)",
        (),
        False,
    ),
]


def slot(project, files, name="test_a.py"):
    project.write({"test_a.py": "", "test_b.py": ""} | files)
    return Schedule(Resolver(FileSystem(), str(project.path))).of_file(str(project.path / name))


@pytest.mark.parametrize(("text", "builds", "is_conditional"), CASES)
def test_the_builds_that_run_a_test(project, text, builds, is_conditional):
    assert slot(project, {"CMakeLists.txt": GLOB + text + LOOP}).reach == (builds, is_conditional)


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
@pytest.mark.parametrize(("text", "builds", "is_conditional"), CASES)
def test_cmake_agrees(project, text, builds, is_conditional):
    prelude = 'cmake_policy(VERSION 3.10)\nfunction(py_test_modules)\nmessage("${ARGV2};")\nendfunction()\n'
    project.write({"test_a.py": "", "test_b.py": "", "script.cmake": prelude + GLOB + text + LOOP})
    runs = {device: set() for device in EVERY}
    for device, windows in itertools.product(EVERY, ("ON", "OFF")):
        command = ["cmake", f"-DWITH_{device.upper()}=ON", f"-DWIN32={windows}", "-P", "script.cmake"]
        runs[device].add("test_a;" in subprocess.run(command, capture_output=True, text=True, check=True).stderr)
    assert tuple(device for device in EVERY if True in runs[device]) == builds
    assert ({True, False} in runs.values()) == is_conditional


def test_a_removal_after_the_loop_comes_too_late(project):
    assert slot(project, {"CMakeLists.txt": GLOB + LOOP + DROP}).builds == EVERY


@pytest.mark.parametrize("text", [f"{GLOB}{DROP}\nhandle(test_a){LOOP}", f"{GLOB}handle(test_a)"])
def test_a_function_that_is_not_followed_may_or_may_not_run_a_test(project, text):
    (condition,) = slot(project, {"CMakeLists.txt": text}).conditions
    assert condition.text == "CMake hands `test_a` to `handle`, which is not followed and may not run it"
    assert slot(project, {}, "test_b.py")[:3] == (EVERY, (), ())


@pytest.mark.parametrize(
    "text",
    [
        GLOB + DROP,
        GLOB + LOOP + "set_tests_properties(test_a PROPERTIES DISABLED TRUE)",
        GLOB + LOOP + "set_property(TEST test_a PROPERTY DISABLED TRUE)",
        f"{RUN}\nset_property(TEST a APPEND PROPERTY DISABLED ON)",
    ],
)
def test_the_line_that_drops_a_test_is_named(project, text):
    (limit,) = slot(project, {"CMakeLists.txt": text}).limits
    assert (limit.text, limit.span.line) == ("CMake drops `test_a`", text.count("\n") + 1)


@pytest.mark.parametrize(
    ("files", "runs"),
    [
        ({}, True),
        ({"CMakeLists.txt": GLOB + LOOP}, False),
        ({"CMakeLists.txt": GLOB + LOOP + "include(more.cmake)"}, True),
        ({"CMakeLists.txt": "add_library(x x.cc)"}, True),
    ],
)
def test_a_file_that_cmake_does_not_name(project, files, runs):
    assert bool(slot(project, {"base.py": ""} | files, "base.py").builds) == runs


@pytest.mark.parametrize(
    ("importers", "runs"),
    [
        ({}, False),
        ({"test_b.py": "from test_a import TestOp"}, True),
        ({"test_b.py": "from test_a import (\n    helper,  # why\n    TestOp as Base,\n)"}, True),
        ({"test_b.py": "from test_a import *"}, True),
        ({"test_b.py": "try:\n    from test_a import TestOp\nexcept ImportError:\n    pass"}, True),
        ({"test_b.py": "from helper import Base", "helper.py": "from test_a import TestOp as Base"}, True),
        ({"test_b.py": "if is_ready():\n    from test_a import TestOp"}, True),
        ({"other/test_c.py": "from test_a import TestOp", "other/CMakeLists.txt": "project(other)"}, True),
        ({"other/test_c.py": "from test_a import TestOp"}, False),
        ({"other/helper.py": "from test_a import TestOp"}, False),
        ({"test_b.py": "from test_a import helper, TestOther"}, False),
        ({"test_b.py": "import test_a"}, False),
        ({"test_b.py": "# from test_a import TestOp"}, False),
        ({"test_b.py": "from test_a import TestOp\ndel TestOp"}, False),
        ({"test_b.py": "from test_a import TestOp\nclass TestOp(TestOp): pass"}, False),
        ({"test_b.py": "def helper():\n    from test_a import TestOp"}, False),
        ({"test_b.py": "if __name__ == '__main__':\n    from test_a import TestOp"}, False),
    ],
)
def test_a_class_of_a_dropped_file_runs_where_it_is_imported(project, importers, runs):
    project.write({"CMakeLists.txt": GLOB + DROP + LOOP, "test_a.py": "", "test_b.py": ""} | importers)
    schedule = Schedule(Resolver(FileSystem(), str(project.path)))
    assert schedule.of_class(str(project.path / "test_a.py"), "TestOp").builds == (EVERY if runs else ())


def test_an_imported_class_runs_in_the_builds_of_its_importer(project):
    cmake = GLOB + DROP + "\n" + under("NOT WITH_GPU", "list(REMOVE_ITEM OPS test_b)") + LOOP
    project.write({"CMakeLists.txt": cmake, "test_a.py": "", "test_b.py": "from test_a import TestOp"})
    schedule = Schedule(Resolver(FileSystem(), str(project.path)))
    assert schedule.of_class(str(project.path / "test_a.py"), "TestOp").reach == (("gpu",), 0)


@pytest.mark.parametrize(
    ("above", "runs"),
    [("add_subdirectory(ops)", True), ("# add_subdirectory(ops)", False), ("add_subdirectory(${X})", True)],
)
def test_a_folder_that_is_left_out(project, above, runs):
    files = {"CMakeLists.txt": above, "ops/CMakeLists.txt": GLOB + LOOP, "ops/test_a.py": ""}
    assert bool(slot(project, files, "ops/test_a.py").builds) == runs


@pytest.mark.parametrize(
    "text",
    [")(((", 'set(A "', "endif()\nelse()\nforeach()", "if(A)\n" * 3000, "set(A x)\n" + 'set(A "${A}${A}")\n' * 60],
    ids=range(5),
)
def test_what_cannot_be_followed_drops_nothing(project, text):
    assert slot(project, {"CMakeLists.txt": text}).builds == EVERY


def run(arguments):
    return f"project(tests)\nadd_test(NAME a COMMAND {arguments} WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}})\n"


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        (GLOB + LOOP, False),
        (GLOB.replace("GLOB", "GLOB_RECURSE") + LOOP, True),
        (GLOB.replace("test_*", "*/test_*") + LOOP, True),
        (GLOB.replace('"test_*', '"sub/test_*').replace("DIR}", "DIR}/sub") + LOOP, True),
        (run("python sub/test_c.py"), True),
        (run("python ${CMAKE_BINARY_DIR}/tests/sub/test_c.py"), True),
        (run("python test_a.py"), False),
        (run("python ../test_c.py") + RUN, False),
        (run("python -m pytest ${CMAKE_SOURCE_DIR}/sub/"), True),
        (run("python -m pytest"), True),
        (run("bash sub/run.sh") + RUN, True),
        (run("bash sub/other.sh") + RUN, False),
        ("add_subdirectory(ops)", False),
        ("add_subdirectory(cpp)", True),
    ],
)
def test_a_folder_without_a_file_of_its_own_runs_what_the_one_above_collects(project, text, runs):
    files = {"sub/test_c.py": "", "sub/run.sh": "python test_c.py", "sub/other.sh": "", "CMakeLists.txt": text}
    files |= {"ops/CMakeLists.txt": RUN, "ops/test_a.py": "", "cpp/CMakeLists.txt": "add_library(x x.cc)"}
    assert bool(slot(project, files, "sub/test_c.py").builds) == runs


@pytest.mark.parametrize(
    ("folder", "condition", "reach"),
    [
        ("ops", "WITH_XPU", (("xpu",), 0)),
        ("ops", "WITH_ONEDNN", (EVERY, 1)),
        ("ops", "WITH_GPU AND WITH_ROCM", ((), 0)),
        ("ops", "WITH_ROCM", (("gpu",), 1)),
        ("tests", "BUILD_TESTS", (EVERY, 0)),
    ],
)
def test_a_folder_that_only_some_builds_enter(project, folder, condition, reach):
    files = {"CMakeLists.txt": under(condition, f"add_subdirectory({folder})"), f"{folder}/CMakeLists.txt": RUN}
    found = slot(project, files | {f"{folder}/test_a.py": ""}, f"{folder}/test_a.py")
    assert (found.reach, found.conditions) == (reach, ())


NAMES = [f"test_{letter}" for letter in "abcd"]


def random_cmake(seed):
    """Return a script, and whether all of its commands are modelled."""
    choices = random.Random(seed)

    def names():
        return " ".join(choices.sample(NAMES, choices.randint(1, 2)))

    def modelled():
        letter = choices.choice("abcd")
        return choices.choice(
            [
                f"list(REMOVE_ITEM OPS {names()})",
                f"list(APPEND OPS {names()})",
                f"set(SLOW {names()})\nlist(REMOVE_ITEM OPS ${{SLOW}})",
                f'set(SLOW {names()})\nlist(REMOVE_ITEM OPS "${{SLOW}}")',
                f'list(FILTER OPS INCLUDE REGEX "_[^{letter}]")',
                f'set(PATTERN "_{letter}")\nlist(FILTER OPS EXCLUDE REGEX ${{PATTERN}})',
                f"unset(OPS)\nlist(APPEND OPS {names()})",
                "list(REVERSE OPS)",
                "file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/skip.txt SLOW)\nlist(REMOVE_ITEM OPS ${SLOW})",
                "include(${CMAKE_CURRENT_LIST_DIR}/more.cmake)",
                f'string(REGEX REPLACE "_{letter}" "_a" OPS "${{OPS}}")',
            ]
        )

    unmodelled = [
        "list(POP_FRONT OPS)",
        "file(STRINGS skip.txt SLOW LIMIT_COUNT 1)\nlist(REMOVE_ITEM OPS ${SLOW})",
        "macro(drop)\nlist(REMOVE_ITEM OPS test_c)\nendmacro()\ndrop()",
        "function(keep)\nset(OPS test_a PARENT_SCOPE)\nendfunction()\nkeep()",
        'string(TOUPPER "${OPS}" OPS)',
        "set(GO ON)\nwhile(GO)\nlist(REMOVE_ITEM OPS test_d)\nset(GO OFF)\nendwhile()",
        "list(TRANSFORM OPS REPLACE _a _b)",
    ]
    commands = [modelled() for _ in range(choices.randint(1, 3))]
    is_modelled = choices.random() < 0.7
    if not is_modelled:
        commands.insert(choices.randint(0, len(commands)), choices.choice(unmodelled))
    commands = [choices.choice([command, command, under("WITH_GPU", command)]) for command in commands]
    other = choices.choice(["${LAST}", '"${LAST}"', "LAST"])
    skip = f"set(LAST {choices.choice(NAMES)})\n" + under(f"${{OP}} STREQUAL {other}", "continue()")
    loop = LOOP.replace("\n  ", f"\n{skip}\n") if choices.random() < 0.3 else LOOP
    return GLOB + "\n".join(commands) + loop + "py_test_modules(last MODULES test_last)\n", is_modelled


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
@pytest.mark.parametrize("seed", range(150))
def test_we_agree_with_cmake_or_say_that_we_cannot_tell(project, seed):
    text, is_modelled = random_cmake(seed)
    prelude = 'cmake_policy(VERSION 3.15)\nfunction(py_test_modules)\nmessage("${ARGV2};")\nendfunction()\n'
    files = {f"{name}.py": "" for name in (*NAMES, "test_last")}
    files["more.cmake"] = "list(REMOVE_ITEM OPS test_c)\nreturn()\nlist(REMOVE_ITEM OPS test_d)\n"
    project.write(files | {"skip.txt": "test_b\n", "script.cmake": prelude + text, "CMakeLists.txt": text})
    for device in ("cpu", "gpu"):
        command = ["cmake", f"-DWITH_{device.upper()}=ON", "-P", "script.cmake"]
        ran = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        for name in NAMES:
            ours = slot(project, {}, f"{name}.py")
            assert not (is_modelled and ours.conditions), text
            assert ours.conditions or (device in ours.builds) == (f"{name};" in ran), (name, device, text)

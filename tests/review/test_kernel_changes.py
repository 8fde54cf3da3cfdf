"""What `review` says of changed kernels."""

import pytest
from paddle_tree import BACKWARD, COMPAT, KERNELS, ON_NPU, OPS, backward, check, forward, registration, suite_of
from reviewing import on_main, review, swap

CPU, GPU, HEADER = f"{KERNELS}/cpu/add_grad_kernel.cc", f"{KERNELS}/gpu/add_grad_kernel.cu", f"{KERNELS}/impl/add.h"
TEST = "test/ops/test_add_op.py"
FILES = {
    OPS: forward("add", "x"),
    BACKWARD: backward("add", "x"),
    COMPAT: "- op : add (elementwise_add)\n",
    CPU: f'#include "{HEADER}"\n' + registration("add") + registration("add_grad") + "// " + registration("old_grad"),
    GPU: '#include "../impl/add.h"\n' + registration("add_grad", "GPU"),
    HEADER: '#include "inner.h"\nint scale = 1;\n',
    f"{KERNELS}/impl/inner.h": f'#include "{HEADER}"\nint depth = 1;\n',
    TEST: suite_of("elementwise_add", "X", check("X", place="paddle.CPUPlace()")),
}


@pytest.fixture
def tree(repository):
    on_main(repository, FILES)
    return repository


def changes(repository):
    report = review(repository, "--gate", "coverage")
    assert report["status"] == 0
    return [(edit["path"], edit["op_type"], edit["backend"], edit["status"]) for edit in report["kernel_changes"]]


def test_a_kernel_comes_with_its_strongest_check_and_a_command(tree):
    swap(tree, CPU, "add_grad,\n    CPU, ALL_LAYOUT, phi::Kernel, float,", "add_grad, CPU, ALL_LAYOUT, phi::Kernel,")
    (edit,) = review(tree)["kernel_changes"]
    assert edit["message"] == (
        f"`add_grad` of `elementwise_add` on CPU (changed in {CPU}): "
        f"its strongest check is `check_grad` (float64, 1e-07), at {TEST}:10:14."
    )
    assert edit["probe"] == f"no-grad-lint probe {TEST} --jacobian --op elementwise_add"
    for output in ("text", "markdown", "github"):
        assert "strongest check" in " ".join(tree.run("review", "--base", "main", "--format", output).out.split())


@pytest.mark.parametrize(("path", "old"), [(HEADER, "scale = 1"), (f"{KERNELS}/impl/inner.h", "depth = 1")])
def test_a_header_leads_to_the_kernels_that_include_it_with_the_unchecked_first(tree, path, old):
    swap(tree, path, old, "other = 2")
    assert changes(tree) == [
        (path, "elementwise_add", "GPU", "other-device"),
        (path, "elementwise_add", "CPU", "checked"),
    ]
    assert review(tree)["kernel_changes"][0]["probe"].endswith("--op elementwise_add --device gpu")


@pytest.mark.parametrize("new", ["int scale = 1;  // why", "/* why */\n\nint  scale = 1;\r\n"])
def test_comments_and_spacing_change_no_kernel(tree, new):
    assert changes(swap(tree, HEADER, "int scale = 1;", new)) == []


def test_a_file_that_many_kernels_share_gets_one_line_unless_the_edit_names_some(tree):
    macro = "#define ACTIVATION(name) \\\n  PD_REGISTER_KERNEL(name##_grad, CPU, ALL_LAYOUT, phi::Kernel, float) {}\n"
    names = [f"act{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    source = f'#include "{KERNELS}/act.h"\n{macro}' + "".join(f"ACTIVATION({name})\n" for name in names)
    header = "int shared = 1;\n\nstruct ActbGradFunctor {\n  int scale = 1;\n};\n"
    on_main(tree, {f"{KERNELS}/cpu/act.cc": source, f"{KERNELS}/act.h": header})
    assert changes(swap(tree, f"{KERNELS}/act.h", "shared = 1", "shared = 2")) == [
        (f"{KERNELS}/act.h", None, "CPU", "shared")
    ]
    swap(tree, f"{KERNELS}/act.h", "scale = 1", "scale = 2")
    assert [(edit["op_type"], len(edit["kernels"])) for edit in review(tree)["kernel_changes"]] == [("actb", 1)]


def test_a_second_order_kernel_needs_a_second_order_check(tree):
    path = f"{KERNELS}/cpu/second.cc"
    assert changes(tree.write({path: registration("add_double_grad")})) == [
        (path, "elementwise_add", "CPU", "no-check")
    ]
    second = "import gradient_checker as g, paddle\ndef test_it():\n    g.double_grad_check([x], paddle.add(x, x))\n"
    on_main(tree, {"test/ops/test_second.py": second})
    assert changes(tree.write({path: registration("add_double_grad") + "int x;"})) == [
        (path, "elementwise_add", "CPU", "checked")
    ]


@pytest.mark.parametrize(("place", "status"), [(ON_NPU, "checked"), (None, "other-device")])
def test_a_vendors_kernel_is_matched_without_op_definitions(repository, place, status):
    path = "backends/npu/kernels/multiply.cc"
    on_main(repository, {"backends/npu/tests/test_mul.py": suite_of("elementwise_mul", "X", check("X", place=place))})
    repository.write({path: registration("multiply_grad", "npu", "PD_REGISTER_PLUGIN_KERNEL")})
    assert changes(repository) == [(path, "elementwise_mul", "npu", status)]
    assert review(repository)["kernel_changes"][0]["probe"].endswith("--device npu")


def test_a_kernel_that_goes_is_named_and_one_that_moves_is_not_called_removed(tree):
    tree.git("mv", GPU, f"{KERNELS}/gpu/moved.cu")
    assert [status for *_, status in changes(tree)] == ["other-device"]
    tree.git("rm", "-qf", f"{KERNELS}/gpu/moved.cu")
    assert changes(tree) == [(GPU, "elementwise_add", "GPU", "removed")]


def test_a_dense_test_does_not_check_a_kernel_for_selected_rows(tree):
    path = f"{KERNELS}/selected_rows/cpu/add.cc"
    assert changes(tree.write({path: registration("add_grad_sr")})) == [(path, "elementwise_add", "CPU", "no-test")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_a_source_file_may_have_a_bom_or_comments_in_another_encoding(tree, encoding):
    on_main(tree, {GPU: (FILES[GPU] + "// 梯度\n").encode(encoding)})
    assert [backend for _, _, backend, _ in changes(swap(tree, HEADER, "scale = 1", "scale = 2"))] == ["GPU", "CPU"]


def test_a_source_file_in_utf16_is_refused_by_name_and_can_be_repaired(tree):
    broken = {GPU: FILES[GPU].encode("utf-16")}
    for command in (["review", "--base", "main"], ["audit", "."]):
        assert f"{GPU} holds NUL bytes, as UTF-16 does" in tree.write(broken).run(*command).err
    on_main(tree, broken)
    assert changes(tree.write({GPU: FILES[GPU]})) == []


def ops_changed(repository):
    report = review(repository)
    return sorted(
        {(edit["op_type"], edit["backend"]) for edit in report["kernel_changes"]}
        | {(edit["op_type"], edit["part"]) for edit in report["rule_changes"]}
    )


FUNCTORS, INFERMETA = f"{KERNELS}/funcs/functors.cc", "paddle/phi/infermeta/backward.h"
COMPOSITE, PYTHON = "paddle/fluid/primitive/decomp_rule/decomp_vjp/details.h", "python/paddle/tensor/math.py"
TWO_OPS = {
    OPS: forward("add", "x") + forward("mv", "x"),
    BACKWARD: backward("add", "x") + backward("mv", "x").rstrip() + "\n  infer_meta :\n    func : MvGradInferMeta\n",
    CPU: f'#include "{KERNELS}/funcs/functors.h"\n#include "{INFERMETA}"\n#include "{COMPOSITE}"\n'
    + "void Plus() { int a = 1; }\nvoid Times() { Product<T>()(); }\n"
    + registration("add_grad").replace("Kernel", "Plus")
    + registration("mv_grad").replace("Kernel", "Times"),
    GPU: "",
    f"{KERNELS}/funcs/functors.h": "template <typename T> struct Product { void operator()(); };\n",
    FUNCTORS: '#include "functors.h"\nvoid Inner() { int b = 1; }\n'
    "template <typename T> void Product<T>::operator()() { Inner(); }\n",
    INFERMETA: "void MvGradInferMeta(int c = 1);\nvoid OtherInferMeta(int d = 1);\n",
    COMPOSITE: "namespace a {\nvoid help() { int e = 1; }\n"
    "template <typename T> void mv_grad() { help(); }\nvoid add_grad() {}\n}\n",
    PYTHON: 'def mv(x):\n    """g = 1"""\n    f = 1\n    return _C_ops.mv(x)\ndef add(x):\n'
    "    return _C_ops.add(_prepare(x))\ndef _prepare(x):\n    h = 1\n",
    "python/paddle/linalg.py": "__all__ = ['mv']\n",
}


@pytest.mark.parametrize(
    ("path", "variable", "expected"),
    [
        (CPU, "a", [("elementwise_add", "CPU")]),
        (FUNCTORS, "b", [("mv", "CPU")]),
        (INFERMETA, "c", [("mv", "infermeta")]),
        (INFERMETA, "d", []),
        (COMPOSITE, "e", [("mv", "composite rule")]),
        (PYTHON, "f", [("mv", "Python function")]),
        (PYTHON, "g", []),
        (PYTHON, "h", [("elementwise_add", "Python function")]),
    ],
)
def test_an_edit_goes_by_its_function_and_not_by_its_file(tree, path, variable, expected):
    on_main(tree, TWO_OPS)
    assert ops_changed(swap(tree, path, f"{variable} = 1", f"{variable} = 2")) == expected


def test_a_command_names_a_real_function_or_else_the_test_that_is_missing(tree):
    on_main(tree, TWO_OPS)
    assert review(swap(tree, FUNCTORS, "b = 1", "b = 2"))["kernel_changes"][0]["probe"].endswith(
        "--api paddle.linalg.mv"
    )
    tree.write({"python/paddle/linalg.py": "__all__ = []\n"})
    assert review(tree)["kernel_changes"][0]["probe"] is None
    assert "add an op test of `mv`" in tree.run("review", "--base", "main", "--format", "markdown").out


@pytest.mark.parametrize(("count", "is_folded"), [(8, False), (9, True)])
def test_a_long_table_of_ops_folds_in_markdown(tree, count, is_folded):
    tree.write({f"{KERNELS}/cpu/new.cc": "".join(registration(f"{'abcdefghi'[n]}op_grad") for n in range(count))})
    page = tree.run("review", "--base", "main", "--format", "markdown").out
    assert (page.count("op | CPU |"), f"<details><summary>{count} ops</summary>" in page) == (count, is_folded)

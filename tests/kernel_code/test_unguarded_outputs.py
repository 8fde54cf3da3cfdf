"""NG011: which uses of a kernel's outputs are reported, and how each command shows them."""

import random
import shutil
import subprocess
import sys

import pytest
from paddle_tree import BACKWARD, KERNELS, OPS, backward, check, forward, registration, suite_of
from reviewing import on_main, review, swap

SOURCE, HEADER = f"{KERNELS}/cpu/mix_grad_kernel.cc", f"{KERNELS}/impl/mix_grad_impl.h"
DEFINITIONS = {OPS: forward("mix", "x", "y"), BACKWARD: backward("mix", "x", "y")}
OUTPUTS = "DenseTensor* dx, DenseTensor* dy"
USE = "dx->Resize(dims);"


def kernel(body, helpers="", outputs=OUTPUTS, name="mix_grad"):
    signature = f"void Kernel(const Context& ctx, const DenseTensor& x UNUSED, bool flag, {outputs})"
    return f"{helpers}\ntemplate <typename T, typename Context>\n{signature} {{\n{body}\n}}\n{registration(name)}"


def findings(project, files, *paths):
    ran = project.write(DEFINITIONS | files).run("check", *(paths or ["."]), "--format", "json")
    return ran.json["findings"]


HELPERS = """
void Fill(DenseTensor* out) { out->Resize(dims); }
void Careful(DenseTensor* out) { if (out) Fill(out); }
void Twice(DenseTensor* out) { Fill(out); }
template <typename T, bool kWanted> void Chosen(DenseTensor* out) { if (kWanted) Fill(out); }
void Counted(DenseTensor* out, int wanted = 0) { if (wanted) Fill(out); }
void Twice(SparseTensor* out) {}
template <typename T> struct Zero { void operator()(int n, DenseTensor* out = nullptr) { Fill(out); } };
"""
REPORTED = [
    USE,
    "ctx.template Alloc<T>(dx);",
    "auto flat = Flatten(*dx);",
    "auto* copy = dx; copy->Resize(dims);",
    "if (flag) { dx->Resize(dims); }",
    "if (dy) { dx->Resize(dims); }",
    "if (dx) { Work(); } dx->Resize(dims);",
    "if (!dx && !dy) return; dx->Resize(dims);",
    "if (dx || dy) dx->Resize(dims);",
    "if (flag) return; dx->Resize(dims);",
    "if (!dx) dx->Resize(dims);",
    "for (int i = 0; i < n; ++i) dx->Resize(dims);",
    "switch (n) { case 1: break; case 2: dx->Resize(dims); }",
    "#ifdef WITH_CUDA\nLaunch<T><<<1, 2>>>(dx->data<T>());\n#endif",
    'PD_VISIT_TYPES(type, "name", ([&] { dx->Resize(dims); }));',
    "Fill(dx);",
    "funcs::Zero<T> zero; zero(1, dx);",
    "Zero<T>()(1, dx);",
    "Unknown(dx); dx->Resize(dims);",
    "{ DenseTensor* dx = &other; } dx->Resize(dims);",
]
SILENT = [
    f"if (dx) {USE}",
    f"if (dx != nullptr) {{ {USE} }}",
    f"if (nullptr == dx) {{ Work(); }} else {{ {USE} }}",
    f"if (!dx) return; {USE}",
    f"if (dx == nullptr || flag) {{ return; }} {USE}",
    f"if (!dx) {{ PADDLE_THROW(error); }} {USE}",
    f'PADDLE_ENFORCE_NOT_NULL(dx, "why"); {USE}',
    f"PADDLE_ENFORCE_EQ(dx && dy, true, why); {USE}",
    "T* data = dx ? dx->data<T>() : nullptr;",
    "bool is_big = dx && dx->numel() > 9;",
    f"const bool wanted = dx != nullptr; if (wanted) {USE}",
    f"bool wanted = false; if (dx) wanted = true; if (wanted) {USE}",
    f"int wanted = dx ? 1 : 0; if (wanted > 0) {USE}",
    f"T* data = dx ? dx->data<T>() : nullptr; if (data) {USE}",
    f"if (!dx) dx = &spare; {USE}",
    f"Replace(&dx); {USE}",
    f"if (IsWanted(dx)) {USE}",
    f"if (!IsWanted(dx)) return; {USE}",
    f"if (auto* out = dx) {USE}",
    "if (dx && dy) { Work(); } else if (dx) { dx->Resize(dims); } else { dy->Resize(dims); }",
    f"auto later = [&] {{ {USE} }}; if (dx) later();",
    f"// {USE}",
    "Unknown(dx);",
    "Careful(dx);",
    "Twice(dx);",
    "Zero<T>()(1);",
    "Fill(dx, 1, 2);",
    f"if (UNLIKELY(dx == nullptr)) return; {USE}",
    "int n = 0; if (dx) { n = dx->numel(); } for (int i = 0; i < n; ++i) dx->data<T>()[i] = 0;",
    f"auto mode = dx ? Mode::kBoth : Mode::kY; if (mode == Mode::kBoth) {USE}",
    f"DenseTensor spare; if (dx) {{ ctx.Alloc<T>(&spare); }} if (spare.initialized()) {USE}",
    f"const bool wanted{{dx != nullptr}}; if (wanted) {USE}",
    f"plan.wanted = dx != nullptr; if (plan.wanted) {USE}",
    f"auto wanted = [&] {{ return dx != nullptr; }}; if (wanted()) {USE}",
    f"if (flag) {{ if (!dx) return; }} if (flag) {USE}",
    f"if (flag && !dx) return; if (flag) {USE}",
    f'if (!dx) {{ LOG(FATAL) << "why"; }} {USE}',
    f"if (!dx) std::swap(dx, dy); {USE}",
    f"RETURN_IF_NULL(dx); {USE}",
    f"#if 0\n{USE}\n#endif",
    "using Dims = decltype(dx->dims());",
    "Chosen<T, false>(dx);",
    "Counted(dx, 0);",
    "Counted(dx);",
]


@pytest.mark.parametrize("body", REPORTED + SILENT)
def test_a_use_is_reported_where_nothing_has_tested_it(project, body):
    found = findings(project, {SOURCE: kernel(body, HELPERS)})
    assert [(each["code"], "when `x` is frozen" in each["message"]) for each in found] == [("NG011", True)] * (
        body in REPORTED
    )


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("for (size_t i = 0; i < n; ++i) ctx.template Alloc<T>(outs[i]);", 1),
        ("for (auto* out : outs) out->Resize(dims);", 1),
        ("PADDLE_ENFORCE_EQ(outs.size(), n, why); outs.at(1)->Resize(dims);", 1),
        ("for (auto* out : outs) { if (!out) continue; out->Resize(dims); }", 0),
        ("for (int i = 0; i < n; ++i) { if (outs[i]) { found = i; } } outs[found]->Resize(dims);", 0),
        ("for (int i = 0; i < n; ++i) if (outs[i]) kept.push_back(i); for (int i : kept) outs[i]->Resize(dims);", 0),
        ("for (auto& out : outs) if (!out) out = &spare; for (auto* out : outs) out->Resize(dims);", 0),
        ("if (outs.size() > 1) return; outs.front()->Resize(dims);", 0),
        ("int i = 0; while (!outs[i]) ++i; outs[i]->Resize(dims);", 0),
        ("if (n == 1) outs[0]->Resize(dims);", 0),
    ],
)
def test_an_item_of_a_list_may_be_null(project, body, count):
    files = {
        BACKWARD: backward("mix", "x").replace("Tensor(x_grad)", "Tensor[](x_grad)"),
        SOURCE: kernel(body, outputs="std::vector<DenseTensor*> outs"),
    }
    assert len(findings(project, files)) == count


def test_only_a_gradient_beside_another_may_be_null(project):
    alone = {BACKWARD: backward("mix", "x", "y", gradients=["x"]), SOURCE: kernel(USE, outputs="DenseTensor* dx")}
    assert findings(project, alone) == []
    assert findings(project, {SOURCE: kernel(USE, name="mix")}) == []
    assert len(findings(project, {SOURCE: kernel(USE, name="mix_double_grad")})) == 1


def test_a_fault_that_needs_two_frozen_inputs(project):
    files = {
        BACKWARD: backward("mix", "x", "y", "z"),
        SOURCE: kernel(f"if (!dy) {USE}", outputs=f"{OUTPUTS}, DenseTensor* dz"),
    }
    (found,) = findings(project, files)
    assert "when `x` and `y` are frozen" in found["message"]


IN_HEADER = {
    HEADER: "void Fill(DenseTensor* out) {\n  out->Resize(dims);\n}\n",
    SOURCE: kernel("Fill(dx);", f'#include "{HEADER}"'),
}


@pytest.mark.parametrize("path", [".", SOURCE, HEADER])
def test_the_finding_stands_at_the_use_with_a_guard_and_a_command(project, path):
    (found,) = findings(project, IN_HEADER | {"test/legacy_test/test_mix_op.py": ""}, path)
    assert (found["path"], found["line"], found["severity"]) == (HEADER, 2, "warning")
    assert found["message"] == "`mix_grad` of `mix` on CPU uses `out`, which is null when `x` is frozen"
    assert (
        "`if (out)`" in found["help"] and "probe test/legacy_test --op mix --jacobian --trial frozen`" in found["help"]
    )


@pytest.mark.parametrize(("rule", "codes"), [("NG011", []), ("unguarded-output", []), ("NG004", ["NG010", "NG011"])])
def test_a_comment_silences_it(project, rule, codes):
    header = IN_HEADER[HEADER].replace("dims);", f"dims);  // no-grad-lint: ignore[{rule}]")
    assert sorted(each["code"] for each in findings(project, IN_HEADER | {HEADER: header})) == codes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_a_file_as_an_editor_saves_it(project, encoding):
    source = f"// 梯度\n{kernel(USE)}".replace("\n", "\r\n").encode(encoding)
    (found,) = findings(project, {SOURCE: source})
    assert (found["code"], found["line"]) == (("NG009", 1) if encoding == "utf-16" else ("NG011", 5))


def test_columns_count_characters(project):
    (found,) = findings(project, {SOURCE: kernel(f"/* 梯度 */ {USE}")})
    assert found["column"] == 10


def test_review_reports_only_a_new_one_even_from_a_header(repository):
    on_main(repository, DEFINITIONS | IN_HEADER | {HEADER: IN_HEADER[HEADER].replace("  out->", "  if (out) out->")})
    assert [each["code"] for each in review(swap(repository, HEADER, "if (out) ", ""))["findings"]] == ["NG011"]
    on_main(repository, IN_HEADER)
    assert review(swap(repository, HEADER, "void", "int more;\nvoid"))["findings"] == []


def test_review_reports_a_kernel_whose_op_gains_a_second_gradient(repository):
    on_main(repository, DEFINITIONS | {BACKWARD: backward("mix", "x", "y", gradients=["x"]), SOURCE: kernel(USE)})
    assert [each["code"] for each in review(repository.write(DEFINITIONS))["findings"]] == ["NG011"]


def test_audit_lists_the_kernels_that_its_tests_are_for(project):
    project.write(DEFINITIONS | {SOURCE: kernel(USE), "test/ops/test_mix_op.py": suite_of("mix", "xy", check("x"))})
    (listed,) = project.run("audit", "test", "--format", "json").json["unguarded_outputs"]
    assert (listed["backend"], listed["kernel"], listed["frozen"]) == ("CPU", "mix_grad", ["x"])
    for output in ("text", "html"):
        assert "break when an input is frozen" in project.run("audit", "test", "--format", output).out


def test_a_run_with_no_kernel_source_loads_no_parser(project):
    project.write({"test_a.py": suite_of("mix", "xy", check("x"))})
    code = "import sys; from no_grad_lint.check import check; check(['.']); assert 'tree_sitter' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def random_body(rng, depth=0):
    """Statements whose conditions depend on the outputs alone, so that running them tells the whole truth."""
    conditions = ["dx", "!dx", "dy != nullptr", "dx == nullptr", "dx && dy", "dx || dy", "!dx || !dy", "copy"]
    statements = []
    for _ in range(rng.randint(1, 3)):
        if depth < 2 and rng.random() < 0.7:
            otherwise = f" else {{ {random_body(rng, depth + 1)} }}" if rng.random() < 0.3 else ""
            statements.append(f"if ({rng.choice(conditions)}) {{ {random_body(rng, depth + 1)} }}{otherwise}")
        else:
            statements.append(rng.choice(["dx->Use();", "dy->Use();", "copy->Use();", "copy = dy;", "return;"]))
    return " ".join(statements)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_it_agrees_with_running_the_kernel(project, tmp_path):
    rng = random.Random(0)
    kernels = [f"void K{n}({OUTPUTS}) {{ DenseTensor* copy = dx; {random_body(rng)} }}\n" for n in range(200)]
    calls = (f'bad = 0; K{n}(nullptr, &t); K{n}(&t, nullptr); if (bad) puts("k{n}");' for n in range(200))
    tensor = "int bad; struct DenseTensor { void Use() { void* volatile self = this; if (!self) bad = 1; } };"
    (tmp_path / "run.cc").write_text(
        f"#include <cstdio>\n{tensor}{''.join(kernels)}int main() {{ DenseTensor t; {''.join(calls)} }}"
    )
    subprocess.run(["g++", "-O0", "-w", "-o", tmp_path / "run", tmp_path / "run.cc"], check=True)
    faulty = set(subprocess.run([tmp_path / "run"], capture_output=True, text=True, check=True).stdout.split())
    source = "".join(
        code + registration(f"k{n}_grad").replace("phi::Kernel", f"K{n}") for n, code in enumerate(kernels)
    )
    assert 40 < len(faulty) < 180
    reported = {each["op_type"] for each in findings(project, {SOURCE: source})}
    assert reported <= faulty and len(reported) >= 0.95 * len(faulty)

"""What `review` says of a check's outputs, its expected gradients and its execution modes."""

import pytest
from paddle_tree import suite_of
from reviewing import lost, on_main, swap

TEST, HARNESS = "ops/test_qr_op.py", "ops/op_test.py"
CALL = 'self.check_grad(["X", "Y"], ["Q", "R"], check_pir=True)'
BOTH = "`X` and `Y` of `qr` are"


def harness(flags):
    return f"class OpTest:\n    def check_grad(self, inputs, outputs, no_grad_set=None, {flags}):\n        pass\n"


@pytest.fixture
def qr(repository):
    on_main(repository, {TEST: suite_of("qr", "XY", CALL)})
    return repository


@pytest.mark.parametrize(
    ("old", "new", "kind", "message"),
    [
        ('["Q", "R"]', '"R"', "output-lost", "no check in ops/ differentiates the output `Q` of `qr`: `TestOp` did"),
        (
            ", check_pir=True",
            "",
            "mode-lost",
            f"{BOTH} no longer checked in float64 with `check_pir`: `check_pir` is switched off in `TestOp`",
        ),
        (
            "True",
            "True, check_dygraph=False",
            "mode-lost",
            f"{BOTH} no longer checked in float64 with `check_dygraph`: `check_dygraph` is switched off in `TestOp`",
        ),
        (
            "True",
            "True, user_defined_grads=[np.ones(3)]",
            "no-longer-checked",
            "no test checks `Y` of `qr` any more: `user_defined_grads` is shorter than the inputs to check in `TestOp`",
        ),
    ],
)
def test_a_weakening(qr, old, new, kind, message):
    assert lost(swap(qr, TEST, old, new)) == [(kind, message)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["Q", "R"]', '["R", "Q", "S"]'),
        ('["Q", "R"]', '["q", "r"]'),
        ('["Q", "R"]', "unknown()"),
        (CALL, CALL.replace(', "R"', "") + "; " + CALL.replace('"Q", ', "")),
        ("True", "True, user_defined_grads=[np.ones(3)] * 2"),
        ("True", "True, user_defined_grads=[]"),
        ("True", "True, user_defined_grads=unknown()"),
        ("True", "True, check_dygraph=True"),
        ("True", "not paddle.is_compiled_with_rocm()"),
    ],
)
def test_a_harmless_edit(qr, old, new):
    assert lost(swap(qr, TEST, old, new)) == []


def test_an_output_that_another_file_differentiates_is_not_lost(qr):
    on_main(qr, {"ops/test_more.py": suite_of("qr", "XY", CALL)})
    assert lost(swap(qr, TEST, '["Q", "R"]', '"R"')) == []


@pytest.mark.parametrize(
    ("flags", "is_lost"), [("check_pir=False", True), ("**options", True), ("check_pir=True", False), ("atol=1", False)]
)
def test_dropping_a_flag_is_judged_by_the_harnesss_signature(qr, flags, is_lost):
    on_main(qr, {HARNESS: harness(flags)})
    assert bool(lost(swap(qr, TEST, ", check_pir=True", ""))) == is_lost


def test_a_flag_that_goes_from_the_harness_and_the_tests_together(qr):
    on_main(qr, {HARNESS: harness("check_pir=False")})
    swap(qr, TEST, ", check_pir=True", "").write({HARNESS: harness("")})
    assert [kind for kind, _ in lost(qr)] == ["harness-changed"]


@pytest.mark.parametrize("base", ["(unittest.TestCase)", ""])
@pytest.mark.parametrize("call", [CALL, "pass"])
def test_a_class_that_stops_being_an_op_test(qr, base, call):
    swap(swap(qr, TEST, "(OpTest)", base), TEST, CALL, call)
    assert {message.partition(": ")[2] for _, message in lost(qr)} == {"`OpTest` is no longer a base of `TestOp`"}


def test_a_check_that_the_base_only_seemed_to_make_is_not_lost(qr):
    maybe = ["if self.is_wide:", '    self.check_grad(["Z"], "Q", no_grad_set={"X"})']
    source = suite_of("mul", "XYZ", CALL, *maybe) + "    is_wide = True\nclass Sub(TestOp):\n    is_wide = unknown()\n"
    on_main(qr, {TEST: source})
    assert lost(swap(qr, TEST, "unknown()", "False")) == []
    assert lost(qr.write({TEST: suite_of("mul", "XYZ", CALL)})) != []


def test_a_class_that_moves_under_the_main_guard(qr):
    header, keyword, body = suite_of("qr", "XY", CALL).partition("class ")
    guarded = "".join(f"    {line}\n" for line in (keyword + body).splitlines())
    qr.write({TEST: f'{header}if __name__ == "__main__":\n{guarded}'.encode()})
    causes = {message.partition(": ")[2] for _, message in lost(qr)}
    assert causes == {'the test stands under `if __name__ == "__main__"`, and the runner imports its file'}

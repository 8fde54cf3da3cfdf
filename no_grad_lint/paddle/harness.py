"""Describes Paddle's test *harness*, which is `OpTest` and the modules around it, in tables.

What the tables do not list is evaluated from the harness's source.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

CLASSES = ("OpTest", "XPUOpTest")
XPU_FACTORY_MODULE = "get_test_cover_info"
XPU_SKIP_DECORATORS = ("check_run_big_shape_test",)  # of that module; they skip unless an environment variable is set
GRADIENT_CHECKER_MODULE = "gradient_checker"
# Modules whose source is never evaluated.
OPAQUE_MODULES = frozenset({XPU_FACTORY_MODULE, GRADIENT_CHECKER_MODULE})
# Modules that count as part of the harness whatever they hold.
KNOWN_BY_NAME = frozenset({"op_test", "op_test_xpu", *OPAQUE_MODULES})

GRADIENT_OP_SUFFIX = "_grad"
DERIVATIVES = {1: "gradient", 2: "second derivative", 3: "third derivative"}  # by order

WHITELIST_MODULE = "no_grad_set_white_list"
PERMANENT_LIST = "NOT_CHECK_OP_LIST"
TEMPORARY_LIST = "NEED_TO_FIX_OP_LIST"
# Each name that a list may have, with Paddle's name for it. The specification spells the permanent one differently.
LIST_SPELLINGS = {PERMANENT_LIST: PERMANENT_LIST, "NO_CHECK_LIST": PERMANENT_LIST, TEMPORARY_LIST: TEMPORARY_LIST}

# The leading parameters of each method that takes a `no_grad_set`.
CHECKS = {
    "check_grad": ("inputs_to_check", "output_names", "no_grad_set"),
    "check_grad_with_place": ("place", "inputs_to_check", "output_names", "no_grad_set"),
    "get_grad_with_place": ("place", "inputs_to_check", "output_names", "no_grad_set"),
}
# The parameters that follow `no_grad_set`, in order, with the defaults that matter.
CHECK_OPTIONS: dict[str, float | None] = {
    "numeric_grad_delta": 0.005,
    "in_place": False,
    "max_relative_error": 0.005,
    "user_defined_grads": None,
    "user_defined_grad_outputs": None,
    "check_dygraph": None,
    "check_prim": None,
    "check_prim_pir": None,
    "only_check_prim": False,
}
DEFAULT_ATOL = 1e-5
# The flags that each add a comparison in another execution mode, with their defaults.
MODE_FLAGS = {"check_dygraph": True, "check_pir": False}


class CheckerFunction(NamedTuple):
    """A function of `gradient_checker`."""

    order: int  # of the derivative that it checks
    parameters: tuple[str, ...]


_TOLERANCES = ("atol", "rtol", "raise_exception")
_STATIC_OPTIONS = ("place", "program", "eps", *_TOLERANCES)
_DYGRAPH_PARAMETERS = ("func", "x", "y", "x_init", "place", "program", *_TOLERANCES)
GRADIENT_CHECKER_FUNCTIONS = {
    "grad_check": CheckerFunction(1, ("x", "y", "fetch_list", "feeds", *_STATIC_OPTIONS)),
    "double_grad_check": CheckerFunction(2, ("x", "y", "x_init", "y_grads", *_STATIC_OPTIONS)),
    "triple_grad_check": CheckerFunction(3, ("x", "y", "x_init", "y_grads", "x_grads_grads", *_STATIC_OPTIONS)),
    "double_grad_check_for_dygraph": CheckerFunction(2, _DYGRAPH_PARAMETERS),
    "triple_grad_check_for_dygraph": CheckerFunction(3, _DYGRAPH_PARAMETERS),
}
GRADIENT_CHECKER_RTOL = 1e-3
# This project's own checker, which tests may call.
GRADCHECK_MODULE = "gradcheck"
CHECKER_MODULES = (GRADIENT_CHECKER_MODULE, GRADCHECK_MODULE)
ASSERT_GRADIENTS = "assert_gradients"
ASSERT_OP_GRADIENTS = "assert_op_gradients"
ASSERTIONS = (ASSERT_GRADIENTS, ASSERT_OP_GRADIENTS)
FUNCTION_CHECKS = (*GRADIENT_CHECKER_FUNCTIONS, *ASSERTIONS)

# The functions with which a test takes a gradient to compare by hand: the harness's, and Paddle's.
HARNESS_GRADIENTS = ("_get_gradient", "_get_dygraph_grad")
RETURN_A_GRADIENT = frozenset({*HARNESS_GRADIENTS, "grad", "gradients", "append_backward"})
TAKE_A_GRADIENT = RETURN_A_GRADIENT | {"backward"}
DIFFERENTIATED = ("outputs", "targets", "loss", "tensors")  # the names that their first parameter may have
GRADIENT_ATTRIBUTES = frozenset({"grad", "gradient", "grad_name", "_grad_ivar"})  # of a tensor

# The words that mark a gradient check of any kind, and those by which a test opts out of one.
CHECK_WORDS = frozenset({*CHECKS, *FUNCTION_CHECKS})
OPT_OUT_WORDS = ("skip_check_grad_ci", "only_check_prim", "no_need_check_grad")

# What `setUpClass` puts on the class, where the harness's source is not at hand.
CLASS_DEFAULTS = {
    "call_once": False,
    "dtype": None,
    "input_shape_is_large": True,
    "is_calc_ref": False,
    "check_prim": False,
    "check_prim_pir": False,
    "_check_cinn": False,
    "check_pir_onednn": False,
}
XPU_CLASS_DEFAULTS = {"use_xpu": True, "use_mkldnn": False, "epsilon_xpu2xpu": 1e-8}

# The methods with which the harness runs an op. They change nothing that bears on a fact.
OP_TEST_METHODS = [
    "_assert_is_close",
    "_calc_output",
    "base_dtype_to_np_dtype",
    "calc_output",
    "check_compile_vs_runtime",
    "check_grad_with_place_for_static",
    "check_inplace_output_with_place",
    "check_output",
    "check_output_customized",
    "check_output_with_place",
    "check_output_with_place_customized",
    "disable_cal_ref_output",
    "enable_cal_ref_output",
    "feed_var",
    "get_sequence_batch_size_1_input",
    "get_sequence_instance_size_0_input",
    "is_bf16_compared_with_fp32",
    "is_compared_with_fp32",
    "is_fp16_compared_with_fp32",
    "is_mkldnn_op",
    "is_onednn_op",
    "is_xpu_op",
    "lod_has_continuous_zero",
    "lod_has_single_zero",
]
TESTSUITE_MODULE = "testsuite"
TESTSUITE_FUNCTIONS = ("create_op", "set_input")
OP_TEST_FUNCTIONS = ("check_out_dtype", "get_numeric_gradient")

# A test's dtype is the first of these that its arrays have. uint16 stands for bfloat16.
DTYPE_PRECEDENCE = [
    "complex128",
    "complex64",
    "float64",
    "float32",
    "float16",
    "int64",
    "int32",
    "uint16",
    "int16",
    "int8",
    "uint8",
    "bool",
]
BFLOAT16 = "uint16"
NON_DIFFERENTIABLE_DTYPES = frozenset({"bool", "int8", "int16", "int32", "int64", "uint8", "uint32", "uint64"})
DATA_TYPE_ATTRIBUTES = ("mkldnn_data_type", "onednn_data_type")  # of a test, or keys of its `attrs`
ONEDNN_FLAGS = ("use_mkldnn", "use_onednn")  # likewise

_CALL_FOR_A_GRADIENT = re.compile(rb"grad(?:(?<!\wgrad)(?:ients)?|(?<=_get_grad)ient|(?<=_get_dygraph_grad))\(")
_DEFINES_HARNESS = re.compile(rb"^class (?:XPU)?OpTest\b", re.MULTILINE)
_OP_TEST_MODULE = re.compile(r"test_\w+_op(?:_\w+)?|op_test(?:_[a-z]pu)?")


def _compile_check_word_pattern() -> re.Pattern[str]:
    """Compile a pattern that matches any of `CHECK_WORDS`, unless a lowercase letter follows.

    `re` searches much faster for a pattern that starts with a literal. Every word has `grad` in it, so the pattern
    starts with that and looks behind for the start of the word.
    """
    alternatives = []
    for word in sorted(CHECK_WORDS):
        before, _, after = word.partition("grad")
        alternatives.append(f"(?<={before}grad){after}")
    return re.compile(f"grad(?:{'|'.join(alternatives)})(?![a-z])")


_CHECK_WORD = _compile_check_word_pattern()


def mentions_a_check(text: str) -> bool:
    """Tell whether a text has the name of a gradient check in it."""
    return _CHECK_WORD.search(text) is not None


def takes_a_gradient(code: bytes) -> bool:
    """Tell whether some code calls one of the functions that `TAKE_A_GRADIENT`."""
    return b"backward(" in code or _CALL_FOR_A_GRADIENT.search(code) is not None


def may_compare_by_hand(code: bytes) -> bool:
    """Tell whether a file takes a gradient and also reads one, as a test that only trains a model does not."""
    reads_one = b".grad" in code or b"@GRAD" in code or b"append_backward" in code or _CALL_FOR_A_GRADIENT.search(code)
    return bool(reads_one) and takes_a_gradient(code)


def home_of(function: str) -> str:
    """Return the last name of the module that has one of the `FUNCTION_CHECKS`."""
    if function in ASSERTIONS:
        return GRADCHECK_MODULE
    return GRADIENT_CHECKER_MODULE


def is_home_of(function: str, module: str) -> bool:
    """Tell whether a function of a module is one of the `FUNCTION_CHECKS`, and not a namesake."""
    return function in FUNCTION_CHECKS and module.endswith(home_of(function))


def is_modelled(module: str, names: Iterable[str]) -> bool:
    """Tell whether the classes among some names from a module are known by table, so that its source is not needed."""
    if not OPAQUE_MODULES.isdisjoint(module.split(".")):
        return True
    return "op_test" in module and all(name in CLASSES or not name[:1].isupper() for name in names)


def is_named_like_an_op_test(name: str) -> bool:
    """Tell whether a module is named as Paddle names its op tests and their harnesses, as `test_conv2d_op` is."""
    return _OP_TEST_MODULE.fullmatch(name.rpartition(".")[2]) is not None


def is_home_of_op_tests(module: str, importer: str) -> bool:
    """Tell whether, by their names, a module has op tests, or has tests that a file of op tests builds on."""
    is_test_module = module.rpartition(".")[2].startswith("test_")
    return is_named_like_an_op_test(module) or (is_test_module and is_named_like_an_op_test(stem(importer)))


def stem(path: str) -> str:
    """Return a file's name without its folder and without `.py`."""
    return os.path.basename(path).removesuffix(".py")


def is_private_to_a_backend(module: str) -> bool:
    """Tell whether a module decides how tests are judged, so that another backend's copy cannot stand in for it."""
    return "op_test" in module or module == WHITELIST_MODULE


def is_harness(path: str, data: bytes) -> bool:
    """Tell whether a file is part of the harness, and not merely a helper with `op_test` in its name."""
    module = stem(path)
    if module in KNOWN_BY_NAME:
        return True
    return "op_test" in module and _DEFINES_HARNESS.search(data) is not None

"""Tells whether a side of a change has code for an op's gradient, and so whether the change brings or removes it."""

from __future__ import annotations

import re

from no_grad_lint.paddle import cpp
from no_grad_lint.paddle.families import GENERAL, Family
from no_grad_lint.paddle.harness import GRADIENT_OP_SUFFIX
from no_grad_lint.paddle.kernels import SOURCE_SUFFIXES
from no_grad_lint.paddle.op_definitions import OpDefinitions, may_define_ops
from no_grad_lint.paddle.op_names import current_name
from no_grad_lint.paddle.yaml_entries import read_entries
from no_grad_lint.review.change import Change
from no_grad_lint.review.sides import Side


def has_gradient_code(side: Side, op_type: str, definitions: OpDefinitions | None) -> bool:
    """Tell whether a side's C++ names an op's gradient outside comments and strings. `definitions` give its names."""
    words = sorted({name + GRADIENT_OP_SUFFIX for name in (op_type, current_name(op_type, definitions))})
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b")
    names = side.files.repository.files_with_words(side.files.commit, words, SOURCE_SUFFIXES)
    return any(pattern.search(cpp.without_strings(cpp.code_of(side.read(name) or b""))) for name in names)


def moves_definition(change: Change, op_type: str) -> bool:
    """Tell whether a change takes an op with a backward out of some YAML file, such as those that PIR has to itself."""

    def has_backward(side: Side, name: str) -> bool:
        path = side.path(name)
        entries = read_entries(path, side.files) if side.files.is_file(path) else []
        return any(entry.name == op_type and entry.text("backward") for entry in entries)

    names = filter(may_define_ops, change.changed)
    return any(has_backward(change.base, name) and not has_backward(change.head, name) for name in names)


def leaves_no_gradient(change: Change, op_type: str, family: Family) -> bool:
    """Tell whether a family has no gradient of an op to check after a change.

    That is so if the change removes it, or if a vendor's kernels are for inference only.
    """
    before = change.base.policy("")
    after = change.head.policy("")
    if after.kernel_sources.is_for_inference(family):
        return True
    if _defines_gradient(before.definitions, op_type) and not _defines_gradient(after.definitions, op_type):
        return not has_gradient_code(change.head, op_type, before.definitions)
    if not change.changed_sources:
        return False
    if family != GENERAL and before.gradient_kernels(op_type, family):
        return not after.gradient_kernels(op_type, family)
    if operator_code(change.base, change, op_type) and not operator_code(change.head, change, op_type):
        return not _defines_gradient(after.definitions, op_type)
    had_code = has_gradient_code(change.base, op_type, before.definitions)
    return had_code and not has_gradient_code(change.head, op_type, before.definitions)


def operator_code(side: Side, change: Change, op_type: str) -> str:
    """Return the code of the changed file that registers an op in C++, as Paddle did before the YAML, if one does."""
    registration = re.compile(rf"\bREGISTER_OPERATOR\(\s*{re.escape(op_type)}\s*,")
    sources = (side.read(name) or b"" for name in sorted(change.changed_sources))
    codes = (cpp.code_of(source) for source in sources if b"REGISTER_OPERATOR" in source)
    return next(filter(registration.search, codes), "")


def has_gradient_in_operator(code: str, name: str) -> bool:
    """Tell whether such code asks for an input's gradient, by name or by the default maker, which asks for all."""
    return f'InputGrad("{name}"' in code or "DefaultGradOpMaker" in code


def _defines_gradient(definitions: OpDefinitions | None, op_type: str) -> bool:
    """Tell whether the YAML gives an op a backward. The `flatten` there is another op type than the old `flatten`."""
    if definitions is None or definitions.op_type(definitions.current_name(op_type)) != op_type:
        return False
    return definitions.location(op_type) is not None and not definitions.lacks_backward(op_type)

"""Python's built-in exceptions, as classes of the evaluated program."""

from __future__ import annotations

import builtins

from no_grad_lint.analysis.interpreter.values import OPEN, Class, Instance, Unknown, Value

EXCEPTIONS = {"BaseException": Class("BaseException", (), {OPEN: Unknown("what an exception holds")})}
_KINDS = {
    name: each for name, each in vars(builtins).items() if isinstance(each, type) and issubclass(each, BaseException)
}
for _name, _kind in sorted(_KINDS.items(), key=lambda item: len(item[1].__mro__)):
    if _kind.__name__ not in EXCEPTIONS:
        EXCEPTIONS[_kind.__name__] = Class(_kind.__name__, [EXCEPTIONS[each.__name__] for each in _kind.__bases__], {})
    EXCEPTIONS[_name] = EXCEPTIONS[_kind.__name__]


def is_a(exception: Value, kind: Class) -> bool:
    return type(exception) is Instance and kind in exception.cls.mro

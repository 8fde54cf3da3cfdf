"""Models Python's built-in exceptions as classes of the evaluated program."""

from __future__ import annotations

import builtins

from no_grad_lint.analysis.interpreter.values import OTHER_KEYS, Class, Instance, Unknown, Value


def _model_exceptions() -> dict[str, Class]:
    """Return a class for each built-in exception, by name. An alias such as `IOError` shares its target's class."""
    real_types = {
        name: value
        for name, value in vars(builtins).items()
        if isinstance(value, type) and issubclass(value, BaseException)
    }
    models = {"BaseException": Class("BaseException", (), {OTHER_KEYS: Unknown("what an exception holds")})}
    bases_first = sorted(real_types.items(), key=lambda item: len(item[1].__mro__))
    for name, real_type in bases_first:
        real_name = real_type.__name__
        if real_name not in models:
            bases = [models[base.__name__] for base in real_type.__bases__]
            models[real_name] = Class(real_name, bases, {})
        models[name] = models[real_name]
    return models


EXCEPTIONS = _model_exceptions()


def is_instance_of(exception: Value, kind: Class) -> bool:
    """Tell whether `exception` is known to be an instance of `kind`."""
    return type(exception) is Instance and kind in exception.cls.mro

"""The things that `--api` can check, and how each shows in an example: a function, a layer, or a method of a class."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import paddle

from no_grad_lint.gradcheck.running import nests
from no_grad_lint.gradcheck.running.sample import by_key
from no_grad_lint.gradcheck.running.signatures import Arguments, parameter_name, parameters_of
from no_grad_lint.probe.runner.docstrings import attributes_in


class SubjectCall(NamedTuple):
    """A function that an example comes down to, with its arguments."""

    function: Callable[..., Any]
    arguments: Arguments
    definition: str = ""  # its source, if it was written here


class Subject:
    """A function. The subclasses are the other things that have a dotted name and an example."""

    owner: Any = None  # the class that must be constructed first, if there is one
    no_example = "its docstring has no example"
    never_called = "its example does not call it"

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = value

    @property
    def docstring(self) -> str:
        """Its own. The example of a class's base is of another class."""
        return inspect.cleandoc(self.value.__doc__ or "")

    @property
    def namespace(self) -> dict[str, Any]:
        """What its example may use without importing it."""
        home = inspect.getmodule(inspect.unwrap(self.value))
        return {self.name.rpartition(".")[2]: self.value, **getattr(home, "__dict__", {})}

    def calls_for(self, callee: Any, arguments: Arguments) -> Sequence[SubjectCall]:
        """Return the calls to check for one that an example is about to make, the best first."""
        if callee is self.value or (inspect.ismethod(callee) and callee == self.value):
            return [SubjectCall(self.value, arguments)]
        owner = getattr(callee, "__self__", None)
        name = getattr(self.value, "__name__", "")
        is_tensors = isinstance(owner, paddle.Tensor) and getattr(callee, "__name__", None) == name
        if is_tensors or getattr(callee, "__func__", None) is self.value:
            positional = [value for key, value in arguments.items() if isinstance(key, int)]
            keywords = {key: value for key, value in arguments.items() if isinstance(key, str)}
            return [SubjectCall(self.value, by_key([owner, *positional], keywords))]
        return []

    def note_result(self, callee: Any, arguments: Arguments, result: Any) -> Sequence[SubjectCall]:
        """Return the calls to check now that one of an example's has returned."""
        return []

    def assertion(self) -> str:
        """Return the line that would check it, with the name of each parameter that needs a value."""
        return _assertion(self.name, _required(self.value))


class _PyLayer(Subject):
    never_called = "its example does not call its `apply`"

    def calls_for(self, callee: Any, arguments: Arguments) -> Sequence[SubjectCall]:
        is_apply = getattr(callee, "__self__", None) is self.value and callee.__name__ == "apply"
        return [SubjectCall(callee, arguments)] if is_apply else []

    def assertion(self) -> str:
        return _assertion(f"{self.name}.apply", _required(self.value.apply))


class _Layer(Subject):
    never_called = "its example calls no instance of it"

    def calls_for(self, callee: Any, arguments: Arguments) -> Sequence[SubjectCall]:
        layer = getattr(callee, "__self__", None) if getattr(callee, "__name__", "") == "forward" else callee
        return [SubjectCall(layer, arguments)] if isinstance(layer, self.value) else []

    def assertion(self) -> str:
        return _assertion(f"{self.name}({', '.join(_required(self.value))})", _required(self.value.forward)[1:])


class _Class(Subject):
    """A class with no public method in Python, or each would be a subject of its own."""

    no_example = never_called = "it has no public method in Python"

    def calls_for(self, callee: Any, arguments: Arguments) -> Sequence[SubjectCall]:
        return []

    def assertion(self) -> str:
        given = _required(self.value) or ["x"]
        return _assertion(f"lambda {', '.join(given)}: {self.name}({', '.join(given)}).method()", given)


class _Method(Subject):
    """A method or a property. It is checked together with the constructor, whose tensors are inputs too."""

    no_example = "neither its own example nor its class's uses it"
    never_called = "its example does not use it on an instance that it makes"

    def __init__(self, name: str, owner: type) -> None:
        self._class_name, _, self._attribute = name.rpartition(".")
        super().__init__(name, inspect.getattr_static(owner, self._attribute))
        self.owner = owner
        self._constructions: list[tuple[Any, Arguments]] = []

    @property
    def docstring(self) -> str:
        own = (self.value.__doc__ or "", self.owner.__doc__ or "")
        return "\n\n".join(inspect.cleandoc(text) for text in own if self._attribute in attributes_in(text))

    @property
    def namespace(self) -> dict[str, Any]:
        return Subject(self._class_name, self.owner).namespace

    def calls_for(self, callee: Any, arguments: Arguments) -> Sequence[SubjectCall]:
        if getattr(callee, "__func__", None) is self.value:
            for instance, construction in self._constructions:
                if instance is callee.__self__:
                    return self._with_construction(construction, arguments)
        return []

    def note_result(self, callee: Any, arguments: Arguments, result: Any) -> Sequence[SubjectCall]:
        if callee is not self.owner:
            return []
        self._constructions.append((result, arguments))
        return self._with_construction(arguments, None) if isinstance(self.value, property) else []

    def assertion(self) -> str:
        given = _required(self.owner)
        own = None if isinstance(self.value, property) else [_unused(name, given) for name in _required(self.value)[1:]]
        names = [*given, *(own or ())]
        return _assertion(f"lambda {', '.join(names)}: {self._expression(self._class_name, given, own)}", names)

    def _with_construction(self, construction: Arguments, arguments: Arguments | None) -> list[SubjectCall]:
        """Write a function that makes the instance and uses it. It is first tried with tensors for plain floats."""
        keywords: Arguments = {}
        spelled: list[list[str]] = []
        for function, given, skipped in ((self.owner, construction, 0), (self.value, arguments or {}, 1)):
            spelled.append([])
            for key, value in given.items():
                name = parameter_name(function, key + skipped if isinstance(key, int) else key)
                name = _unused(re.sub(r"\W", "", name), [*map(str, keywords)])
                keywords[name] = value
                spelled[-1].append(name if isinstance(key, int) else f"{key}={name}")
        expression = self._expression(self.owner.__name__, spelled[0], None if arguments is None else spelled[1])
        name = _unused(self._attribute, [*map(str, keywords)])
        definition = f"def {name}({', '.join(map(str, keywords))}):\n    return {expression}"
        namespace: dict[str, Any] = {self.owner.__name__: self.owner}
        exec(definition, namespace)
        lifted = {key: _as_tensor(value) for key, value in list(keywords.items())[: len(construction)]}
        return [SubjectCall(namespace[name], each, definition) for each in ({**keywords, **lifted}, keywords)]

    def _expression(self, class_name: str, construction: Sequence[str], arguments: Sequence[str] | None) -> str:
        call = "" if arguments is None else f"({', '.join(arguments)})"
        return f"{class_name}({', '.join(construction)}).{self._attribute}{call}"


def subject_of(name: str) -> Subject:
    """Import what has a dotted name."""
    value = resolve(name)
    if inspect.isclass(value):
        if issubclass(value, paddle.nn.Layer):
            return _Layer(name, value)
        return (_PyLayer if issubclass(value, paddle.autograd.PyLayer) else _Class)(name, value)
    owner_name, _, attribute = name.rpartition(".")
    owner: Any = resolve(owner_name) if owner_name else None
    if needs_constructing(owner) and is_of_instances(inspect.getattr_static(owner, attribute, None)):
        return _Method(name, owner)
    return Subject(name, value)


def needs_constructing(owner: Any) -> bool:
    """Tell whether a class's tensors come through its constructor. A tensor or a layer is an argument as it is."""
    return inspect.isclass(owner) and not issubclass(owner, (paddle.Tensor, paddle.nn.Layer, paddle.autograd.PyLayer))


def is_of_instances(member: Any) -> bool:
    return inspect.isfunction(member) or isinstance(member, property)


def resolve(name: str) -> Any:
    """Import the longest start of a dotted name that is a module, and look the rest up in it."""
    first, *rest = name.split(".")
    found = importlib.import_module(first)
    for part in rest:
        submodules = pkgutil.iter_modules(getattr(found, "__path__", []))
        if not hasattr(found, part) and part in {module.name for module in submodules}:
            importlib.import_module(f"{found.__name__}.{part}")
        found = getattr(found, part)
    return found


def _required(function: Any) -> list[str]:
    """Return the names of the parameters that have no default."""
    named = (each for each in parameters_of(function) if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return [each.name for each in named if each.default is each.empty]


def _assertion(function: str, arguments: Sequence[str]) -> str:
    return f"assert_gradients({', '.join([function, *(arguments or ['...'])])})"


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _as_tensor(value: Any) -> Any:
    """Return a float, or a nested list of them, as a tensor."""
    leaves = [leaf for _, leaf in nests.leaves(value)]
    is_floats = leaves and all(type(leaf) is float for leaf in leaves) and isinstance(value, (float, list))
    return paddle.to_tensor(value) if is_floats else value

"""Models of the functions that load code by its path or by a computed name. Such code is not evaluated."""

from __future__ import annotations

from typing import final

from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.values import Invocation, Unknown, Value

_LOADER_NAMES = (
    "imp.load_source",
    "importlib.machinery.SourceFileLoader",
    "importlib.util.module_from_spec",
    "importlib.util.spec_from_file_location",
    "pkgutil.resolve_name",
    "pydoc.locate",
    "runpy.run_module",
    "runpy.run_path",
)


@final
class Loaded(Unknown):
    """A module that was loaded dynamically, or anything that came out of one.

    It is kept apart from other unknowns because, unlike a library, it may be the project's own code.
    """

    def attribute(self, name: str) -> Loaded:
        return Loaded(self.reason, self)

    def item(self) -> Loaded:
        return Loaded(self.reason, self)

    def merged(self, other: Unknown) -> None:
        """Refuse to merge, since the result would be an ordinary unknown."""
        return None


def call_loaded(vm: Machine, callee: Loaded, call: Invocation) -> Loaded:
    """Call dynamically loaded code. The arguments escape, and the result counts as loaded too."""
    callee.keep(*call.values)
    result = escape(vm, callee, callee, *call.values)
    return Loaded(callee.reason, result)


def _loader_model(path: str) -> Method:
    """Return the model of the loader with that dotted name, which acts as a call to loaded code."""

    def load(vm: Machine, call: Invocation) -> Value:
        return vm.call(Loaded(f"the code that `{path}` loads, which is not evaluated"), call)

    return load


LOADERS: dict[str, Method] = {path: _loader_model(path) for path in _LOADER_NAMES}

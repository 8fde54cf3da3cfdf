"""Code that is loaded by its path, or by a name that is computed. Imports do not lead there, so it is unknown."""

from __future__ import annotations

from typing import final

from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.values import Invocation, Unknown, Value

_LOADERS = (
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
    """A module that was loaded so, or anything that came out of one. Unlike a library, it may be the project's own."""

    def attribute(self, name: str) -> Loaded:
        return Loaded(self.reason, self)

    def item(self) -> Loaded:
        return Loaded(self.reason, self)

    def merged(self, other: Unknown) -> None:
        return None


def call_loaded(vm: Machine, callee: Loaded, call: Invocation) -> Loaded:
    callee.keep(*call.values)
    return Loaded(callee.reason, escape(vm, callee, callee, *call.values))


def _loader(path: str) -> Method:
    def load(vm: Machine, call: Invocation) -> Value:
        return vm.call(Loaded(f"the code that `{path}` loads, which is not evaluated"), call)

    return load


LOADERS: dict[str, Method] = {path: _loader(path) for path in _LOADERS}

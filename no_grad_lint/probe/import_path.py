"""Works out `sys.path` for a test, so that nobody has to set `PYTHONPATH`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from no_grad_lint.analysis.triage.imports import imported_modules
from no_grad_lint.project.policy import Policy
from no_grad_lint.source.files import FileSystem, ancestors, is_within, relative
from no_grad_lint.source.imports import Resolver, nearest
from no_grad_lint.source.index import absent_submodules
from no_grad_lint.source.text import Unreadable

_HARNESS_MODULES = ("op_test", "op_test_xpu")


@dataclass(frozen=True)
class Imports:
    folders: tuple[str, ...]  # for `sys.path`
    missing_harnesses: Mapping[str, str]  # by module, the error to give unless Python finds it after all


class ImportFinder:
    """Finds the folders that a test needs from where its imports, and theirs, are resolved."""

    def __init__(self, files: FileSystem) -> None:
        self._files = files
        self._resolvers: dict[Policy, Resolver] = {}
        self._resolve = cache(_resolve_imports)
        self._advise = cache(_advise_on_harness)

    def imports_of(self, path: str, policy: Policy) -> Imports:
        if policy not in self._resolvers:  # unlike the analyzer's, this one seeks the harness too
            self._resolvers[policy] = policy.project.resolver(self._files)
        resolver = self._resolvers[policy]
        folders = [os.path.dirname(path), *policy.config.import_roots]
        missing_harnesses = {}
        pending = [path]
        for importer in pending:
            for module, found in self._resolve(importer, resolver).items():
                if found is None:
                    advice = self._advise(module.rpartition(".")[2], os.path.dirname(path), resolver)
                    missing_harnesses[module] = f"{relative(importer)} imports the harness `{module}`, {advice}"
                    continue
                if not module.startswith("."):
                    depth = module.count(".") + found.endswith("__init__.py")
                    folders.append(ancestors(os.path.dirname(found))[depth])
                elif importer == path:
                    folders.append(package_of(path)[1])
                if found not in pending:
                    pending.append(found)
        return Imports(tuple(dict.fromkeys(folders)), missing_harnesses)


def _resolve_imports(importer: str, resolver: Resolver) -> dict[str, str | None]:
    """Return the project files that a file imports, by module. A harness that is not found gets None."""
    try:
        imports = list(imported_modules(resolver.files.read(importer)))
    except Unreadable:
        return {}
    named = [module for module, _ in imports] + [f"{module}.{name}" for module, names in imports for name in names]
    harnesses = [module for module in named if module.rpartition(".")[2] in _HARNESS_MODULES]
    return {**dict.fromkeys(harnesses), **resolver.find_all(imports, importer)}


def _advise_on_harness(name: str, folder: str, resolver: Resolver) -> str:
    """Say what to check out. A vendor's tree has links to the harness, which lead into its submodule of Paddle."""
    namesakes = [path for path in resolver.walker.all_python_files(resolver.root) if path.endswith(f"/{name}.py")]
    link = nearest([path for path in namesakes if os.path.islink(path) and not os.path.exists(path)], folder)
    if link is None:
        return (
            "which was not found; check out Paddle's test/legacy_test (or its submodule), "
            "or name its folder in `import-roots`"
        )
    target = os.path.realpath(link)
    command = "git submodule update --init"
    for submodule in absent_submodules(resolver.root, resolver.files):
        if is_within(target, submodule):
            command += f" {relative(submodule)}"
    return (
        f"but {relative(link)} is a link to {relative(target)}, which is not checked out; run `{command}`, "
        "or put a checkout of Paddle there"
    )


def package_of(path: str) -> tuple[str, str]:
    """Return the package that holds a file, for its relative imports, and the folder that holds that package."""
    names = []
    for folder in ancestors(os.path.dirname(path)):
        if not os.path.isfile(os.path.join(folder, "__init__.py")):
            break
        names.append(os.path.basename(folder))
    return ".".join(reversed(names)), folder

"""Works out `sys.path` for a test, so that nobody has to set `PYTHONPATH`."""

from __future__ import annotations

import os
from functools import cache

from no_grad_lint.analysis.triage.imports import imported_modules
from no_grad_lint.project.policy import Policy
from no_grad_lint.source.files import FileSystem, ancestors
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import Unreadable


class ImportPaths:
    """The folders that a test needs on `sys.path`, from where its imports, and theirs, were resolved."""

    def __init__(self, files: FileSystem) -> None:
        self._files = files
        self._resolvers: dict[Policy, Resolver] = {}
        self._imports = cache(_project_imports)

    def of(self, path: str, policy: Policy) -> list[str]:
        if policy not in self._resolvers:  # one that does seek the harness
            self._resolvers[policy] = policy.project.resolver(self._files)
        resolver = self._resolvers[policy]
        folders = [os.path.dirname(path), *policy.config.import_roots]
        pending, seen = [path], {path}
        for importer in pending:
            for module, found in self._imports(importer, resolver).items():
                if module.startswith("."):
                    folders += [package_of(path)[1]] * (importer == path)
                else:
                    depth = module.count(".") + found.endswith("__init__.py")
                    folders.append(ancestors(os.path.dirname(found))[depth])
                if found not in seen:
                    seen.add(found)
                    pending.append(found)
        return list(dict.fromkeys(folders))


def _project_imports(importer: str, resolver: Resolver) -> dict[str, str]:
    try:
        return resolver.find_all(imported_modules(resolver.files.read(importer)), importer)
    except Unreadable:
        return {}


def package_of(path: str) -> tuple[str, str]:
    """The package that holds a file, for its relative imports, and the folder that holds that package."""
    above = ancestors(os.path.dirname(path))
    top = next(
        folder for folder in above if not os.path.isfile(os.path.join(folder, "__init__.py")) or folder == above[-1]
    )
    return ".".join(os.path.basename(folder) for folder in above[: above.index(top)][::-1]), top

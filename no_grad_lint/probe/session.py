"""Asks the runner about a target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.model.errors import LintError
from no_grad_lint.paddle import harness
from no_grad_lint.probe.import_path import package_of
from no_grad_lint.probe.sandbox import Json, Sandboxes
from no_grad_lint.probe.targets import Target
from no_grad_lint.source.files import relative


@dataclass(frozen=True)
class Failed:
    """What kept a task from its result."""

    outcome: Outcome
    note: Any = None  # the last that the task left


@dataclass(frozen=True)
class Session:
    sandboxes: Sandboxes
    timeout: float
    import_paths: Mapping[str, list[str]]

    def ask(self, task: str, target: Target, items: Sequence[Json]) -> list[Any]:
        """For each item, the result of that module of the runner, or `Failed`."""
        project = target.policy.project
        job = {
            "task": task,
            "items": items,
            "timeout": self.timeout,
            "path": target.path,
            "package": package_of(target.path)[0],
            "import_path": self.import_paths[target.path],
            "op_type": target.op_type,
            "checks": harness.CHECKS,
            "harness_classes": [*harness.CLASSES, *project.config.harness_class_names],
            "whitelist_modules": target.policy.whitelist_modules,
            "lists": list(harness.LIST_SPELLINGS),
        }
        answers = self.sandboxes.run(job) if items else []
        for answer in answers:
            self._require_environment(answer.get("missing") or "", target)
        return [
            each["result"] if "result" in each else Failed(Outcome.from_json(each["outcome"]), each.get("note"))
            for each in answers
        ]

    def _require_environment(self, missing: str, target: Target) -> None:
        if missing in ("paddle", "numpy"):
            raise LintError(
                f"{self.sandboxes.python} has no `{missing}`; install Paddle there (`pip install paddlepaddle`), "
                "or give a Python that has it with --python"
            )
        if missing.rpartition(".")[2] in ("op_test", "op_test_xpu"):
            raise LintError(
                f"{relative(target.path)} imports the harness `{missing}`, which was not found; check out "
                "Paddle's test/legacy_test (or its submodule), or name its folder in `import-roots`"
            )

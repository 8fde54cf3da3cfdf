"""Runs actionlint on the workflow in docs/adoption.md and on action.yml.

actionlint reads the steps of workflows alone, so the action's are also wrapped in one.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent


def documented_workflow() -> str:
    (text,) = re.findall(r"```yaml\n(name:.*?)```", (ROOT / "docs/adoption.md").read_text(), re.DOTALL)
    return re.sub(r"uses: \S+/no-grad-lint@\S+", "uses: ./", text)


def action_as_workflow() -> str:
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
    return yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        workflows = Path(folder, ".github/workflows")
        workflows.mkdir(parents=True)
        Path(folder, ".git").mkdir()
        shutil.copy(ROOT / "action.yml", folder)
        (workflows / "documented.yml").write_text(documented_workflow())
        (workflows / "action.yml").write_text(action_as_workflow())
        return subprocess.run(["actionlint", "-verbose"], cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())

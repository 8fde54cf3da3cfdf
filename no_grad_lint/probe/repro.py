"""Gets a standalone script for a fault. One counts only once it has been run, and has failed the same way."""

from __future__ import annotations

import re
import textwrap

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import FIRST, Trial
from no_grad_lint.probe.faults import group_faults
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.results import Run, Script
from no_grad_lint.probe.runner.messages import CPU, Draft, Failed, RunScript, SampleChoice, WriteDrafts
from no_grad_lint.probe.session import Session

_SAMPLES_TRIED = 3
_IMPORTS = "import numpy as np\nimport paddle"


def scripts_for(runs: list[Run], session: Session, known: Known) -> dict[Run, Script | str]:
    """Return a script for each fault of the session's target, or why there is none. A new failure goes first."""
    shown = (fault.shown_runs(known) for fault in group_faults(runs))
    return {failures[0]: _script_for(failures, session) for failures in shown}


def _script_for(failures: list[Run], session: Session) -> Script | str:
    first_runs: dict[tuple[str, str | None], tuple[Run, SampleChoice]] = {}
    for run in failures:
        if run.sample is not None:
            first_runs.setdefault((run.class_name, run.variant), (run, run.sample))
    obstacles = []
    for run, sample in list(first_runs.values())[:_SAMPLES_TRIED]:
        found = _script_for_run(run, sample, session)
        if isinstance(found, Script):
            return found
        obstacles.append(found)
    return obstacles[0] if obstacles else "its test has no `python_api`"


def _script_for_run(run: Run, sample: SampleChoice, session: Session) -> Script | str:
    trial = _trial_of(run)
    # On a device there is no fork in which to try smaller arrays, so a crash would end the search at once.
    may_try = sample.device == CPU or run.outcome.verdict not in ("crash", "timeout")
    answer = session.ask(WriteDrafts(sample, trial, run.outcome, may_try))
    if isinstance(answer, Failed) and may_try:
        answer = session.ask(WriteDrafts(sample, trial, run.outcome, may_try=False))
    if isinstance(answer, Failed):
        return answer.outcome.detail
    for draft in answer.drafts:
        text = _program(draft, draft.body, _IMPORTS)
        ending = session.ask(RunScript(text))
        outcome = ending.outcome if isinstance(ending, Failed) else ending
        if _fails_alike(outcome, run, draft):
            return Script(run, text, _regression_test(run, trial, draft), outcome, draft.is_public)
    return answer.obstacle


def _trial_of(run: Run) -> Trial:
    """Return a run's trial, or the one that does what a run of the harness did."""
    if run.trial:
        return run.trial
    if run.change and run.change.action == "exclude":
        return Trial("frozen", 1, frozen=(run.change.input,))
    return FIRST


def _fails_alike(outcome: Outcome, run: Run, draft: Draft) -> bool:
    if outcome.verdict != run.outcome.verdict:
        return False
    return outcome.verdict == "wrong-gradient" or outcome.cause == draft.cause


def _program(draft: Draft, body: str, imports: str) -> str:
    """Put the imports, the draft's definitions and a body together, with the blank lines that they need."""
    own_imports = [text for text in draft.definitions if text.startswith(("import ", "from "))]
    definitions = [text for text in draft.definitions if text not in own_imports]
    head = "\n\n\n".join(["\n".join([imports, *own_imports]), *definitions])
    if definitions or body.startswith(("def ", "class ")):
        return f"{head}\n\n\n{body}\n"
    return f"{head}\n\n{body}\n"


def _regression_test(run: Run, trial: Trial, draft: Draft) -> str:
    name = "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", f"{run.target.op_type} {trial}"))
    lines = [
        f"class Test{name}(unittest.TestCase):",
        "    def test_gradient(self):",
        "        with paddle.base.dygraph.guard():",
        textwrap.indent(draft.body, " " * 12),
    ]
    return _program(draft, "\n".join(lines), f"import unittest\n\n{_IMPORTS}")

"""A probe, for programs. Keys may be added in later releases, never removed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from no_grad_lint.check.output.json_format import header
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import approval, command, regression_test
from no_grad_lint.probe.output.issues import IssuePaths
from no_grad_lint.probe.results import Fault, ProbeResult, Run
from no_grad_lint.report.json_format import Json, remark
from no_grad_lint.source.files import relative


def probe_document(result: ProbeResult, known: Known, files: Mapping[Fault, IssuePaths]) -> Json:
    positions = {run: index for index, run in enumerate(result.runs)}
    return header(result.whitelists) | {
        "paddle": result.paddle_version,
        "summary": dict(Counter(run.outcome.verdict for run in result.runs)),
        "results": [_tried(run) | _ending(result, run, known) for run in result.runs],
        "faults": [
            {
                "op_type": fault.op_type,
                "cause": fault.cause,
                "kernel": fault.kernel,
                "results": [positions[run] for run in fault.runs],
                "known": all(map(known.covers, fault.runs)),
                **(files[fault]._asdict() if files else dict.fromkeys(IssuePaths._fields)),
            }
            for fault in result.faults
        ],
        "fixed": [_tried(run) for run in known.fixed(result.runs)],
        "classes": [
            {
                "path": relative(each.target.path),
                "op_type": each.target.op_type,
                "tried": each.classes_tried,
                "total": len(each.target.classes),
            }
            for each in result.probed
        ],
        "left_out": [
            {"path": relative(each.path), "op_type": each.op_type, "reason": each.reason} for each in result.left_out
        ],
        "problems": [remark(each) for each in result.problems],
    }


def _tried(run: Run) -> Json:
    return {
        "path": relative(run.target.path),
        "class": run.class_name,
        "op_type": run.target.op_type,
        "input": run.input,
        "action": run.action,
        "trial": run.trial and run.trial.name,
        "condition": run.trial and run.trial.condition,
    }


def _ending(result: ProbeResult, run: Run, known: Known) -> Json:
    outcome, element = run.outcome, run.outcome.element
    described: Json = {"verdict": outcome.verdict, "detail": outcome.detail, "flaky": outcome.is_flaky}
    if outcome.verdict == "baseline-failed":
        return described | {"kernel": outcome.kernel, "in_gradient": run.in_gradient}
    if not outcome.failed:
        return described
    return described | {
        "kernel": outcome.kernel,
        "element": element
        and {key: getattr(element, key) for key in ("of", "index", "imaginary", "actual", "expected")},
        "known": known.covers(run),
        "command": command(result, run),
        "regression_test": regression_test(result, run),
        "approval": approval(run),
    }

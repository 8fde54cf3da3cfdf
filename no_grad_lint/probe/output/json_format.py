"""The `json` format of a probe. Keys may be added in later releases, never removed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from no_grad_lint.check.output.json_format import header
from no_grad_lint.gradcheck.account import Account, Entry
from no_grad_lint.gradcheck.outcomes import Element
from no_grad_lint.gradcheck.reasons import explain_inconclusive
from no_grad_lint.probe.faults import Fault, group_faults
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import describe_approval, regression_test, repeat_command
from no_grad_lint.probe.output.issues import IssuePaths
from no_grad_lint.probe.results import ForwardCrash, Probed, ProbeResult, Run
from no_grad_lint.probe.targets import Omission
from no_grad_lint.report.json_format import Json, remark
from no_grad_lint.source.files import relative


def probe_document(
    result: ProbeResult, known: Known, account: Account, issue_paths: Mapping[Fault, IssuePaths]
) -> Json:
    """Return the whole report of `probe`."""
    run_indices = {run: index for index, run in enumerate(result.runs)}
    faults = group_faults(result.runs)
    return header(result.whitelists) | {
        "paddle": result.paddle_version,
        "partial": result.partial or None,
        "account": [_entry_json(entry) for entry in account.entries],
        "summary": dict(Counter(run.outcome.verdict for run in result.runs)),
        "results": [_attempt_json(result, run) | _outcome_json(result, run, known) for run in result.runs],
        "faults": [_fault_json(fault, run_indices, known, issue_paths.get(fault)) for fault in faults],
        "fixed": [_attempt_json(result, run) for run in known.fixed(result.runs)],
        "classes": [_class_counts_json(probed) for probed in result.probed],
        "left_out": [_omission_json(omission) for omission in result.left_out],
        "variants": {
            "tried": sum(probed.varied.tried for probed in result.probed),
            "refused": sum(probed.varied.refused for probed in result.probed),
        },
        "forward_crashes": [_forward_crash_json(crash) for crash in result.forward_crashes],
        "no_gradient": [
            {"op_type": probed.target.op_type, "inputs": probed.constants}
            for probed in result.probed
            if probed.constants
        ],
        "problems": [remark(problem) for problem in result.problems],
        "notes": result.notes,
    }


def _entry_json(entry: Entry) -> Json:
    return {
        "name": entry.subject,
        "status": entry.status.name.lower(),
        "reason": entry.reason,
        "required": entry.is_required,
    }


def _attempt_json(result: ProbeResult, run: Run) -> Json:
    """Return what a run tried."""
    trial = run.trial
    return {
        "path": relative(run.target.path),
        "class": run.class_name,
        "op_type": run.target.op_type,
        "input": run.input,
        "action": run.action,
        "trial": trial.name if trial else None,
        "condition": trial.condition if trial else None,
        "variant": run.variant,
        "device": result.device,
        "dtype": run.dtype,
    }


def _outcome_json(result: ProbeResult, run: Run, known: Known) -> Json:
    """Return how a run ended and, if it failed, how to repeat it."""
    outcome = run.outcome
    described: Json = {"verdict": outcome.verdict, "detail": outcome.detail, "flaky": outcome.is_flaky}
    described["verified"] = run.verified_something
    if outcome.verdict == "baseline-failed":
        how = {"kernel": outcome.kernel, "in_gradient": run.in_gradient, "failure": run.failure}
        return described | how | {"known": known.covers(run)}
    if outcome.verdict == "inconclusive":
        return described | {"explanation": explain_inconclusive(outcome.detail)}
    if not outcome.failed:
        return described
    return described | {
        "kernel": outcome.kernel,
        "element": _element_json(outcome.element),
        "known": known.covers(run),
        "command": repeat_command(result, run),
        "regression_test": regression_test(result, run),
        "approval": describe_approval(run),
    }


def _element_json(element: Element | None) -> Json | None:
    if element is None:
        return None
    return {
        "of": element.of,
        "index": element.index,
        "imaginary": element.imaginary,
        "actual": element.actual,
        "expected": element.expected,
    }


def _fault_json(fault: Fault, run_indices: Mapping[Run, int], known: Known, paths: IssuePaths | None) -> Json:
    """Return a fault, with its runs as indices into the report's "results"."""
    described: Json = {
        "id": fault.id,
        "op_type": fault.op_type,
        "cause": fault.shown_runs(known)[0].outcome.cause,
        "causes": list(dict.fromkeys(run.outcome.cause for run in fault.runs)),
        "kernel": fault.kernel,
        "results": [run_indices[run] for run in fault.runs],
        "known": fault.is_known(known),
    }
    if paths is None:
        return described | {"issue": None, "script": None}
    return described | {"issue": paths.issue, "script": paths.script}


def _class_counts_json(probed: Probed) -> Json:
    return {
        "path": relative(probed.target.path),
        "op_type": probed.target.op_type,
        "tried": probed.classes_tried,
        "total": probed.target.class_count,
    }


def _forward_crash_json(crash: ForwardCrash) -> Json:
    return {
        "path": relative(crash.target.path),
        "class": crash.sample.tests.class_name,
        "op_type": crash.target.op_type,
        "variant": crash.sample.variant,
        "detail": crash.outcome.detail,
    }


def _omission_json(omission: Omission) -> Json:
    return {
        "path": relative(omission.path),
        "op_type": omission.op_type,
        "reason": omission.reason,
        "assertion": omission.assertion or None,
    }

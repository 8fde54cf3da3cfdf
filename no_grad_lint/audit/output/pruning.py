"""Describes what `audit --fix` did, or what `audit --diff` says it would do."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.audit.pruning import PruningPlan
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.wording import count, listing
from no_grad_lint.paddle.harness import PERMANENT_LIST
from no_grad_lint.report.diff import render_diff
from no_grad_lint.report.phrases import place
from no_grad_lint.report.safety import escape_controls
from no_grad_lint.source.files import relative


def describe_removals(plans: list[PruningPlan], *, were_written: bool) -> Iterator[str]:
    """Yield a sentence for the unused entries of each whitelist, one for the repeated, and one for each in doubt."""
    verb = "Removed" if were_written else "`--fix` would remove"
    for plan in plans:
        for kind, ops in (("unused", plan.unused_ops), ("repeated", plan.repeated_ops)):
            if ops:
                amount = count(len(ops), f"{kind} entry", f"{kind} entries")
                yield f"{verb} {amount} from {relative(plan.path)}: {listing(ops, most=len(ops))}."
        for op_type, call in plan.kept.items():
            yield f"Kept {code_span(op_type)} in {relative(plan.path)}, since {place(call)} may need it."
    if not any(plan.unused_ops or plan.repeated_ops for plan in plans):
        yield "No entry to remove."


def render_moves(plan: PruningPlan) -> str:
    """Return the moves as a patch that applies after the removals, or an empty string if there are none.

    The evidence for the moves comes before the patch, where `git apply` ignores it.
    """
    if not plan.moves:
        return ""
    policy = plan.moves[0].policy
    amount = count(len(plan.moves), "entry", "entries")
    lines = [
        f"Not applied: moving {amount} to {policy.whitelist.spelling(PERMANENT_LIST)}, which needs approval.",
        f"Who approves: {policy.approvers.describe()}.",
    ]
    for entry in plan.moves:
        lines.append(f"  {code_span(entry.op_type)}: {entry.evidence.describe()}.")
    preamble = "\n".join(map(escape_controls, lines))
    patch = render_diff({plan.path: (plan.pruned, plan.moved)})
    return f"{preamble}\n\n{patch}"

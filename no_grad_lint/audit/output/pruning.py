"""What `audit --fix` did and `audit --diff` would do."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.audit.pruning import Pruning
from no_grad_lint.model.wording import count, listing
from no_grad_lint.paddle.harness import PERMANENT_LIST
from no_grad_lint.report.diff import render_diff
from no_grad_lint.report.safety import inert
from no_grad_lint.source.files import relative


def describe_removals(plans: list[Pruning], *, were_written: bool) -> Iterator[str]:
    verb = "Removed" if were_written else "`--fix` would remove"
    for plan in plans:
        for kind, ops in (("unused", plan.unused), ("repeated", plan.repeated)):
            if ops:
                amount = count(len(ops), f"{kind} entry", f"{kind} entries")
                yield f"{verb} {amount} from {relative(plan.path)}: {listing(ops, most=len(ops))}."
    if not any(plan.unused or plan.repeated for plan in plans):
        yield "No entry to remove."


def render_moves(plan: Pruning) -> str:
    """A patch on top of the removals, under the evidence for it, which `git apply` passes over."""
    if not plan.moves:
        return ""
    policy = plan.moves[0].policy
    lines = [
        f"Not applied: moving {count(len(plan.moves), 'entry', 'entries')} to "
        f"{policy.whitelist.spelling(PERMANENT_LIST)}, which needs approval.",
        f"Who approves: {policy.approvers.describe()}.",
        *(f"  `{each.op_type}`: {each.evidence.describe()}." for each in plan.moves),
    ]
    return "".join(f"{inert(line)}\n" for line in (*lines, "")) + render_diff({plan.path: (plan.pruned, plan.moved)})

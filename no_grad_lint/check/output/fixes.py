"""Says what `--fix` did, or what it would do."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.check.fix import FixPlan
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.wording import count
from no_grad_lint.report.phrases import place


def describe_fixes(plan: FixPlan, *, were_written: bool) -> Iterator[str]:
    """Yield a line for each fix that was written or declined, and then the total."""
    if were_written:
        for fix in plan.fixes:
            yield f"{place(fix.span)}: fixed: the test now really excludes {code_span(fix.input_name)}"
    for remark in plan.declined:
        yield f"{place(remark.span)}: not fixed: {remark.text}"
    if not plan.fixes:
        yield "Nothing to fix."
        return
    amount = f"{count(len(plan.fixes), 'set')} in {count(len(plan.changes), 'file')}"
    if were_written:
        yield f"Fixed {amount}. Re-run those tests: they now reach the kernel's branch for an excluded input."
    else:
        yield f"`--fix` would fix {amount}. Those tests would then really exclude the input, and need a re-run."

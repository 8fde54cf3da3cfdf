"""NG006 reports code that changes the whitelist as the tests run."""

from collections.abc import Iterator

from no_grad_lint.evidence.findings import finding_at_span
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.findings import Finding, RuleInfo

RULE = RuleInfo(
    "NG006",
    "whitelist-modified",
    "error",
    title="a test changes the whitelist as it runs",
    what="Code anywhere in a test file changes, rebinds or patches the whitelist's lists, by whatever name it "
    "imported them.",
    why="It exempts an op without the approval that a change to the whitelist's file needs.",
    example="from white_list import no_grad_set_white_list\n\n"
    'no_grad_set_white_list.NEED_TO_FIX_OP_LIST.append("lerp")',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Remove the code. If the op needs the exemption, add it to the whitelist's file and ask for approval.",
    can_be_silenced=False,
)


def check(evidence: Evidence) -> Iterator[Finding]:
    for path, facts in evidence.facts.items():
        for edit in facts.whitelist_edits:
            message = f"this changes {edit.text} at run time, which gets round its approval"
            help = "remove it, and list the op in the whitelist's file instead"
            yield finding_at_span(RULE, path, edit.span, message, help)

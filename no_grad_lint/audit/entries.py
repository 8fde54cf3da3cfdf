"""Each whitelist entry's status, and what to do about it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from no_grad_lint.audit.gaps import Gap
from no_grad_lint.evidence.entries import EntryEvidence, entry_evidence
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.wording import quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.whitelists import Entry, Whitelist


@dataclass(frozen=True)
class EntryAudit:
    op_type: str
    policy: Policy
    entries: tuple[Entry, ...]  # more than one if it is repeated
    evidence: EntryEvidence
    gap: Gap | None

    @property
    def whitelist(self) -> Whitelist:
        return self.policy.whitelist

    @property
    def list_name(self) -> str:
        return self.whitelist.spelling(self.whitelist.lists[self.op_type])

    @property
    def lines(self) -> list[int]:
        return [entry.line for entry in self.entries]

    @property
    def is_on_both_lists(self) -> bool:
        return len({entry.list_name for entry in self.entries}) > 1

    @property
    def is_duplicate(self) -> bool:
        return len(self.entries) > 1 + self.is_on_both_lists

    @property
    def joined(self) -> list[str]:
        """The ops of which a missing comma made this entry, unless tests use it as it is."""
        return [] if self.evidence.calls else [part for entry in self.entries for part in entry.parts]

    @property
    def should_move(self) -> bool:
        recommended = self.evidence.recommended_list(self.policy.config)
        return recommended == PERMANENT_LIST != self.whitelist.lists[self.op_type] and not self.whitelist.is_bundled

    @property
    def next_step(self) -> str:
        if self.joined:
            return f"add the comma that is missing between {quoted(self.joined)}"
        if remedy := self.evidence.remedy:
            return remedy
        is_own = not self.whitelist.is_bundled
        match self.evidence.status:
            case "unused" if is_own:
                return "audit all of the tests before removing it" if self.gap else "remove it"
            case "no-effect":
                return "correct the names in its sets, or pass None" + " and remove it" * is_own
            case "unknown" if is_own or self.evidence.calls:
                return "read its calls"
        return f"move it to {self.whitelist.spelling(PERMANENT_LIST)}, with approval" if self.should_move else "none"


def audit_entries(evidence: Evidence, policy: Policy, gap: Gap | None) -> Iterator[EntryAudit]:
    by_op: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in policy.whitelist.entries:
        by_op[entry.op_type].append(entry)
    for op_type, entries in sorted(by_op.items()):
        yield EntryAudit(op_type, policy, tuple(entries), entry_evidence(evidence, op_type, policy.whitelist.path), gap)

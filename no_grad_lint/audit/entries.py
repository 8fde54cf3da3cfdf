"""Works out each whitelist entry's status, and what to do about it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from no_grad_lint.audit.gaps import Gap
from no_grad_lint.evidence.entries import EntryEvidence, entry_evidence
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.wording import quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.whitelists import Whitelist, WhitelistEntry
from no_grad_lint.report.phrases import some_places


@dataclass(frozen=True)
class EntryAudit:
    """One op on one whitelist, with what the tests say about it."""

    op_type: str
    policy: Policy
    entries: tuple[WhitelistEntry, ...]  # more than one if the op is repeated
    evidence: EntryEvidence
    gap: Gap | None  # where tests that the audit did not see may use the whitelist

    @property
    def whitelist(self) -> Whitelist:
        return self.policy.whitelist

    @property
    def list_name(self) -> str:
        """Return the name of the op's list, as this whitelist spells it."""
        return self.whitelist.spelling(self.whitelist.lists[self.op_type])

    @property
    def lines(self) -> list[int]:
        return [entry.line for entry in self.entries]

    @property
    def is_on_both_lists(self) -> bool:
        return self._list_count > 1

    @property
    def is_duplicate(self) -> bool:
        """Tell whether one list has the op more than once."""
        return len(self.entries) > self._list_count

    @property
    def _list_count(self) -> int:
        return len({entry.list_name for entry in self.entries})

    @property
    def joined_ops(self) -> list[str]:
        """Return the ops that a missing comma joined into this entry, unless tests use the joined name as an op."""
        if self.evidence.calls:
            return []
        return [part for entry in self.entries for part in entry.parts]

    @property
    def should_move(self) -> bool:
        """Tell whether the entry is on the project's temporary list, and belongs on the permanent one."""
        if self.whitelist.is_bundled or self.whitelist.lists[self.op_type] == PERMANENT_LIST:
            return False
        return self.evidence.recommended_list(self.policy.config) == PERMANENT_LIST

    @property
    def next_step(self) -> str:
        """Return advice on what to do about the entry, or "none"."""
        if self.joined_ops:
            return f"add the comma that is missing between {quoted(self.joined_ops)}"
        if remedy := self.evidence.remedy:
            return remedy
        is_editable = not self.whitelist.is_bundled
        match self.evidence.status:
            case "unused" if is_editable and self.gap:
                return "audit all of the tests before removing it"
            case "unused" if is_editable:
                return "remove it"
            case "no-effect":
                return self._advise_on_idle_sets() + (" and remove the entry" if is_editable else "")
            case "unknown" if is_editable or self.evidence.calls:
                return f"read its calls at {some_places(self.evidence.undetermined_calls or self.evidence.calls)}"
        if self.should_move:
            approvers = self.policy.approvers.describe()
            return f"move it to {self.whitelist.spelling(PERMANENT_LIST)}; who approves: {approvers}"
        return "none"

    def _advise_on_idle_sets(self) -> str:
        places = some_places(self.evidence.calls)
        if names := self.evidence.stray_names:
            return f"put names of inputs in place of {quoted(names)} at {places}; or else pass None"
        return f"pass None for the empty set at {places}"

    def with_possible_uses_in(self, unaudited: Evidence) -> EntryAudit:
        """Return the audit with the calls that other tests make as possible uses, if the entry seems unused."""
        if self.evidence.status != "unused":
            return self
        other = entry_evidence(unaudited, self.op_type, self.whitelist.path)
        return replace(
            self, evidence=replace(self.evidence, undetermined_calls=other.calls or other.undetermined_calls)
        )


def audit_entries(evidence: Evidence, policy: Policy, gap: Gap | None) -> Iterator[EntryAudit]:
    """Yield an audit for each op on a policy's whitelist, sorted by op."""
    entries_by_op: defaultdict[str, list[WhitelistEntry]] = defaultdict(list)
    for entry in policy.whitelist.entries:
        entries_by_op[entry.op_type].append(entry)
    for op_type, entries in sorted(entries_by_op.items()):
        op_evidence = entry_evidence(evidence, op_type, policy.whitelist.path)
        yield EntryAudit(op_type, policy, tuple(entries), op_evidence, gap)

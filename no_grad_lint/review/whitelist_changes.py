"""Lists the whitelist entries that a change adds, removes or moves to the other list."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from no_grad_lint.evidence.entries import EntryEvidence
from no_grad_lint.model.facts import Span
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.review.change import Change
from no_grad_lint.review.whitelist_pairs import WhitelistPair

_STATUSES_BY_RISK = (
    "not-run",
    "hides-gradient",
    "unknown",
    "no-effect",
    "unused",
    "non-differentiable",
    "complementary",
)


@dataclass(frozen=True)
class WhitelistChange:
    """A change to one op's entry in a whitelist. A list is None on the side where the op is not listed."""

    op_type: str
    old_list: str | None
    new_list: str | None
    pair: WhitelistPair
    evidence: EntryEvidence | None = None  # from the tests as the change leaves them
    former_evidence: EntryEvidence | None = None  # from the base, for a removed entry that has no uses left

    @property
    def kind(self) -> Literal["added", "removed", "moved"]:
        if self.old_list is None:
            return "added"
        if self.new_list is None:
            return "removed"
        return "moved"

    @property
    def needs_approval(self) -> bool:
        """Tell whether the op is new on the whitelist, or moves to the permanent list."""
        return self.old_list is None or self.new_list == PERMANENT_LIST

    @property
    def is_refused(self) -> bool:
        """Tell whether the op is new on a list that the base has closed, which no approval allows."""
        return self.new_list == TEMPORARY_LIST and self.pair.config.close_need_to_fix

    @property
    def risk_order(self) -> tuple[bool, bool, int]:
        """Return the sort key that puts the riskiest change first."""
        status_rank = _STATUSES_BY_RISK.index(self.evidence.status) if self.evidence else 0
        return not self.is_refused, not self.needs_approval, status_rank

    @property
    def span(self) -> Span:
        """Return the line of the new entry, or the first line of the whitelist if there is none."""
        after = self.pair.after
        path = self.pair.before.path if after.is_bundled else after.path
        for entry in after.entries:
            if entry.op_type == self.op_type and entry.list_name == self.new_list:
                return Span(path, entry.line, 1, entry.line, 1)
        return Span(path, 1, 1, 1, 1)

    def is_part_of(self, earlier: Change) -> bool:
        """Tell whether an earlier version of the change had the op on the same list, or on the permanent one."""
        pair = self.pair
        if pair.is_displaced:
            whitelist = earlier.head.whitelist_at(pair.after.path)
        else:
            whitelist = earlier.head.whitelist(pair.folder, pair.test)
        if whitelist.is_bundled != pair.after.is_bundled:
            return False
        return whitelist.lists.get(self.op_type) in (self.new_list, PERMANENT_LIST)


def whitelist_changes(pairs: Sequence[WhitelistPair]) -> Iterator[WhitelistChange]:
    """Yield a change for each op whose list differs between the two whitelists of a pair."""
    for pair in pairs:
        old, new = pair.before.lists, pair.after.lists
        for op_type in sorted(old.keys() | new.keys()):
            if old.get(op_type) != new.get(op_type):
                yield WhitelistChange(op_type, old.get(op_type), new.get(op_type), pair)

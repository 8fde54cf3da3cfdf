"""The rules. Each is a pure function from evidence to findings, in a module with its documentation."""

from no_grad_lint.rules.registry import RULES, enabled_rules, judge, rule_named, verdicts

__all__ = ["RULES", "enabled_rules", "judge", "rule_named", "verdicts"]

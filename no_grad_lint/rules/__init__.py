"""The lint rules. Each is a pure function from evidence to findings, and sees neither syntax nor files.

A rule's module has `RULE`, the documentation that feeds `explain`, the docs and SARIF, and `check(evidence)`, which
yields the findings. `registry` runs every rule, and then applies the config and the ignore comments. To add a rule,
write such a module and list it in `registry._RULE_MODULES`. Tests lint its example and keep `docs/rules.md` in step.
"""

from no_grad_lint.rules.registry import RULES, enabled_rules, judge, rule_named, verdicts

__all__ = ["RULES", "enabled_rules", "judge", "rule_named", "verdicts"]

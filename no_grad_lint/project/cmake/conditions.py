"""Works out the builds in which the condition of an `if` holds."""

from __future__ import annotations

from no_grad_lint.project.cmake.builds import ALL_BUILDS, NO_BUILDS, Builds, arbitrary_builds, builds_with_option
from no_grad_lint.project.cmake.folder import Folder, is_outside
from no_grad_lint.project.cmake.syntax import Quoted
from no_grad_lint.project.cmake.variables import REFERENCE, UNKNOWN, Variables, matches


class Conditions:
    def __init__(self, variables: Variables, folder: Folder) -> None:
        self._variables = variables
        self._folder = folder

    def builds_where(self, condition: list[str]) -> Builds:
        """Return the builds in which a condition holds. `AND` and `OR` bind alike, from the left."""
        index = _last_connective(condition)
        if index is not None:
            left = self.builds_where(condition[:index])
            right = self.builds_where(condition[index + 1 :])
            if condition[index] == "AND":
                return left & right
            return left | right
        variables = self._variables
        match condition:
            case ["NOT", *operand]:
                return ALL_BUILDS & ~self.builds_where(operand)
            case ["(", *operand, ")"]:
                return self.builds_where(operand)
            case [option]:
                return self._builds_where_true(REFERENCE.sub(r"\1", option))
            case ["EXISTS", argument]:
                return self._builds_where_present(argument)
            case [variable, "STREQUAL" | "MATCHES" | "IN_LIST" as operator, other]:
                items = variables.values.get(variable.strip("${}"))
                if operator == "STREQUAL" and other in variables.values and not isinstance(other, Quoted):
                    other = "${" + other + "}"
                other = variables.substitute(other)
                if items is not None and "${" not in "".join((*items, other)):
                    return self._compare(";".join(items), operator, other)
        return arbitrary_builds(" ".join(condition))

    def _builds_where_true(self, name: str) -> Builds:
        """Return the builds in which a constant, an option, or a variable that the file has set is true."""
        decided = self._variables.decided.get(name, NO_BUILDS)
        true = NO_BUILDS
        for value, value_builds in self._variables.values.get(name, {}).items():
            if "$" in value:
                true |= value_builds & builds_with_option(REFERENCE.sub(r"\1", value))
            elif builds_with_option(value) and not value.endswith("NOTFOUND"):  # any other word is true
                true |= value_builds
        return (true & decided) | (builds_with_option(name) & ~decided)

    def _builds_where_present(self, argument: str) -> Builds:
        present = NO_BUILDS
        for path, builds in self._variables.expand([argument]).items():
            if is_outside(path) or "$" in path:
                present |= builds & arbitrary_builds(f"EXISTS {path}")
            elif self._folder.has_file(path) or self._folder.has_folder(path):
                present |= builds
        return present

    def _compare(self, value: str, operator: str, other: str) -> Builds:
        """Return the builds in which `value STREQUAL other`, or the same with `MATCHES` or `IN_LIST`, holds."""
        if operator == "IN_LIST":
            items = self._variables.values.get(other, {})
            maybe = items.get(UNKNOWN, NO_BUILDS) & arbitrary_builds(f"{value} IN_LIST {other}")
            return items.get(value, NO_BUILDS) | maybe
        holds = value == other if operator == "STREQUAL" else matches(other, value)
        return ALL_BUILDS if holds else NO_BUILDS


def _last_connective(condition: list[str]) -> int | None:
    """Return the index of the last `AND` or `OR` outside parentheses, if there is one."""
    depth = 0
    for index in reversed(range(len(condition))):
        if condition[index] == ")":
            depth += 1
        elif condition[index] == "(":
            depth -= 1
        elif depth == 0 and condition[index] in ("AND", "OR"):
            return index
    return None

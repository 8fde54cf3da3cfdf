"""Walks a function with some of its pointers null, to the first use of one.

A condition that those pointers decide is followed one way. Any other may go either way, and afterwards a variable
keeps only a value that it has on both. A loop's body is walked once, and may be skipped. Whatever is written under a
test of a null pointer may stand for that test later, so it is *obscure*, and the code that it guards is passed over.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tree_sitter import Node

from no_grad_lint.kernel_code.functions import Function, Functions
from no_grad_lint.kernel_code.syntax import is_dead, name_of, parts_of, span_of, text_of, words_of, written_in
from no_grad_lint.kernel_code.values import (
    Functor,
    Null,
    Truth,
    Value,
    Variables,
    is_followed,
    item_of,
    join,
    negate,
    obscured,
    truth_of,
)
from no_grad_lint.model.spans import Span

MAX_STEPS = 50_000  # nodes, for one kernel and one choice of frozen inputs
MAX_CALL_DEPTH = 6

_ALLOCATORS = ("Alloc", "HostAlloc")  # methods of the device's context, which raise for a null tensor
_ASSERTION = re.compile(r"\w*(?:ENFORCE|CHECK|ASSERT)\w*|assert")
_THROW = re.compile(r"\w*THROW\w*")
_MAY_LEAVE = re.compile(rb"\b(?:return|throw|goto|exit|abort|\w*(?:THROW|FATAL)\w*)\b|ENFORCE\w*\(\s*false")
_CONSTANT_IN_TEMPLATE = re.compile(r"[<,]\s*(?:true|false)\s*[,>]")
_COUNTS_ITEMS = re.compile(r"\w+\.size\(\)\s*[<>=!]+\s*[12]\w*")
_REPLACING = ("swap", "tie", "exchange")
_LEAVING_WORDS = frozenset({"return", "throw", "break", "continue", "goto", "PADDLE_THROW", "PD_THROW"})
_LEAVING = ("return_statement", "throw_statement", "break_statement", "continue_statement")
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_PREPROCESSOR_BRANCHES = ("preproc_if", "preproc_ifdef", "preproc_elif", "preproc_elifdef")
_CASTS = ("static_cast", "const_cast", "reinterpret_cast", "dynamic_cast")


class NullUse(Exception):
    """Ends a walk at a use of a null pointer."""

    def __init__(self, output: str, variable: str, span: Span) -> None:
        self.output = output
        self.places = [(variable, span)]  # the pointer as it is spelled at the use, and then at each call to there


class _LostTrack(Exception):
    """Ends a walk at which nothing more can be said."""


def first_null_use(function: Function, arguments: Sequence[Value], functions: Functions, source: str) -> NullUse | None:
    """Return the first use of a null argument. `source` is the compiled file, whose includes have the helpers."""
    try:
        _Walk(functions, source).enter(function, arguments)
    except NullUse as use:
        return use
    except (_LostTrack, RecursionError):
        pass
    return None


class _Walk:
    def __init__(self, functions: Functions, source: str) -> None:
        self._functions = functions
        self._source = source
        self._paths: list[str] = []  # of the functions that are being walked
        self._harmless: set[tuple[Node, tuple[Value, ...]]] = set()  # the calls that were walked to no use
        self._steps = 0
        self._open_branches = 0  # around the statement at hand, whose conditions may go either way

    def enter(self, function: Function, arguments: Sequence[Value]) -> None:
        self._paths.append(function.path)
        try:
            defaults = [Truth.OBSCURE] * (len(function.parameters) - len(arguments))
            variables = dict(zip(map(name_of, function.parameters), [*arguments, *defaults], strict=True))
            self._statement(function.body, variables)
        finally:
            self._paths.pop()

    def _statement(self, node: Node | None, variables: Variables) -> bool:
        """Walk a statement, and tell whether the next one can be reached."""
        if node is None:
            return True
        self._steps += 1
        kind = node.type
        field = node.child_by_field_name
        if self._steps > MAX_STEPS or kind in ("ERROR", "goto_statement"):
            raise _LostTrack
        if kind != "declaration" and not self._mentions(node, variables) and words_of(node).isdisjoint(_LEAVING_WORDS):
            return True
        if kind in ("compound_statement", "else_clause", "preproc_else"):
            return self._block(parts_of(node), variables)
        if kind == "if_statement":
            return self._if(node, variables)
        if kind in _PREPROCESSOR_BRANCHES:
            body = [part for part in parts_of(node)[1:] if part != field("alternative")]
            return self._branch(Truth.FALSE if is_dead(node) else None, body, [field("alternative")], variables)
        if kind in _LOOPS:
            return self._loop(node, variables)
        if kind == "switch_statement":
            self._value(field("condition"), variables)
            for case in parts_of(field("body")):
                statements = [part for part in parts_of(case) if part != case.child_by_field_name("value")]
                self._branch(None, statements, [], variables)
            return True
        if kind == "try_statement":
            return self._branch(None, [field("body")], [], variables)
        if node.has_error and self._mentions(node, variables):
            raise _LostTrack
        if kind == "declaration":
            self._declare(node, variables)
            return True
        for part in parts_of(node):
            self._value(part, variables)
            if part.type == "call_expression" and _THROW.fullmatch(name_of(part.child_by_field_name("function"))):
                return False
        return kind not in _LEAVING

    def _block(self, statements: Sequence[Node | None], variables: Variables) -> bool:
        outer = dict(variables)
        goes_on = all(self._statement(statement, variables) for statement in statements)
        for statement in statements:  # what it declares may have hidden a variable from outside
            if statement is not None and statement.type == "declaration":
                for name in map(name_of, statement.children_by_field_name("declarator")):
                    if name in outer:
                        variables[name] = outer[name]
        return goes_on

    def _if(self, node: Node, variables: Variables) -> bool:
        field = node.child_by_field_name
        condition, then, otherwise = field("condition"), field("consequence"), field("alternative")
        truth = truth_of(self._value(condition, variables))
        is_guard = condition is not None and self._mentions(condition, variables, Null)
        if not is_guard:
            return self._branch(truth, [then], [otherwise], variables)
        taken = [arm for arm, skipped_by in ((then, Truth.FALSE), (otherwise, Truth.TRUE)) if truth is not skipped_by]
        goes_on = self._branch(truth, [then], [otherwise], variables)
        # If it leaves on some paths only, those may be the very ones that lead to a later use.
        if _may_leave(taken) and (goes_on or self._open_branches):
            raise _LostTrack
        variables.update((name, Truth.OBSCURE) for name in written_in(node) if not is_followed(variables.get(name)))
        return goes_on

    def _branch(
        self, condition: Value, then: Sequence[Node | None], otherwise: Sequence[Node | None], variables: Variables
    ) -> bool:
        truth = truth_of(condition)
        if truth is Truth.OBSCURE:
            if _may_leave([*then, *otherwise]):
                raise _LostTrack
            for statement in filter(None, [*then, *otherwise]):
                variables.update(dict.fromkeys(written_in(statement), Truth.OBSCURE))
            return True
        if truth is not None:
            return self._block(then if truth is Truth.TRUE else otherwise, variables)
        arms = [(statements, dict(variables)) for statements in (then, otherwise)]
        self._open_branches += 1
        try:
            endings = [own for statements, own in arms if self._block(statements, own)]
        finally:
            self._open_branches -= 1
        if endings:
            first, last = endings[0], endings[-1]
            variables.update({name: join(first.get(name), last.get(name)) for name in first.keys() | last.keys()})
        return bool(endings)

    def _loop(self, node: Node, variables: Variables) -> bool:
        field = node.child_by_field_name
        condition = None
        if node.type == "for_range_loop":
            variables[name_of(field("declarator"))] = item_of(self._value(field("right"), variables))
        elif node.type != "do_statement":
            self._statement(field("initializer"), variables)
            condition = truth_of(self._value(field("condition"), variables))
        self._branch(None if condition is Truth.TRUE else condition, [field("body")], [], variables)
        if self._mentions(node, variables, Null):  # it may have sought an item that is null, or one that is not
            variables.update(
                (name, Truth.OBSCURE) for name in written_in(node) if not isinstance(variables.get(name), Null)
            )
        if node.type == "for_range_loop" and name_of(field("declarator")) in written_in(field("body")):
            variables[text_of(field("right"))] = Truth.OBSCURE  # it may have replaced the null items
        return True

    def _declare(self, node: Node, variables: Variables) -> Value:
        """Bind what a declaration declares, and return the last value, since a condition may be one."""
        value: Value = None
        for declarator in node.children_by_field_name("declarator"):
            initializer = declarator.child_by_field_name("value") or node.child_by_field_name("value")
            if initializer is None or initializer.type in ("argument_list", "initializer_list"):
                for part in parts_of(initializer):
                    self._value(part, variables)
                value = Truth.OBSCURE if self._mentions(declarator, variables, Null) else None
            else:
                value = self._value(initializer, variables)
            class_name = name_of(node.child_by_field_name("type"))
            if initializer is not None and initializer.type == "call_expression" and not class_name:
                class_name = name_of(initializer.child_by_field_name("function"))
            variables[name_of(declarator)] = value if value is not None or not class_name else Functor(class_name)
        return value

    def _value(self, node: Node | None, variables: Variables) -> Value:
        """Evaluate an expression. Raises `NullUse` if it uses a null pointer."""
        if node is None:
            return None
        self._steps += 1
        field = node.child_by_field_name
        match node.type:
            case "identifier":
                return variables.get(text_of(node))
            case "null" | "false":
                return Truth.FALSE
            case "true":
                return Truth.TRUE
            case "assignment_expression":
                return self._assign(node, variables)
            case _ if not self._mentions(node, variables):
                return None
            case "declaration":
                return self._declare(node, variables)
            case "condition_clause" | "parenthesized_expression" | "comma_expression" | "init_statement":
                return [None, *(self._value(part, variables) for part in parts_of(node))][-1]
            case "cast_expression":
                return self._value(field("value"), variables)
            case "unary_expression" if text_of(field("operator")) in ("!", "not"):
                return negate(truth_of(self._value(field("argument"), variables)))
            case "binary_expression":
                return self._binary(node, variables)
            case "conditional_expression":
                return self._choose(node, variables)
            case "field_expression" | "pointer_expression":
                return self._dereference(node, variables)
            case "subscript_expression":
                return self._subscript(node, variables)
            case "call_expression":
                return self._call(node, variables)
            case "lambda_expression":  # it does not run here
                return Truth.OBSCURE
            case "sizeof_expression" | "decltype":
                return None
        values = [self._value(part, variables) for part in parts_of(node)]
        return self._derived(values, node, variables)

    def _derived(self, values: Sequence[Value], node: Node, variables: Variables) -> Value:
        """Return the value of an expression that is not followed, given those of its parts."""
        is_of_a_test = any(isinstance(value, Truth) for value in values) and self._mentions(node, variables, Null)
        return Truth.OBSCURE if is_of_a_test else obscured(values)

    def _mentions(self, node: Node, variables: Variables, kinds: type | tuple[type, ...] = (Null, Truth)) -> bool:
        return any(isinstance(variables[word], kinds) for word in variables.keys() & words_of(node))

    def _subscript(self, node: Node, variables: Variables) -> Value:
        """A fixed item is not taken for null under a condition, since that may be the case of a list with no other."""
        index = next(iter(parts_of(node.child_by_field_name("indices"))), None)
        item = item_of(self._value(node.child_by_field_name("argument"), variables))
        is_fixed = index is not None and index.type == "number_literal" and self._open_branches > 0
        if item is not None and (is_fixed or self._value(index, variables) is Truth.OBSCURE):
            return Truth.OBSCURE
        return item

    def _assign(self, node: Node, variables: Variables) -> Value:
        target = node.child_by_field_name("left")
        value = self._value(node.child_by_field_name("right"), variables)
        if text_of(node.child_by_field_name("operator")) != "=":
            value = obscured([value, self._value(target, variables)])
        if target is not None and target.type == "identifier":
            variables[text_of(target)] = value
        elif target is not None and target.type == "subscript_expression":
            container = target.child_by_field_name("argument")
            if isinstance(self._value(container, variables), Null) or is_followed(value):
                variables[text_of(container)] = Truth.OBSCURE
        else:
            self._value(target, variables)
            if self._derived([value], node, variables):
                variables.update(dict.fromkeys(written_in(node), Truth.OBSCURE))
        return value

    def _binary(self, node: Node, variables: Variables) -> Value:
        operator = text_of(node.child_by_field_name("operator"))
        left = self._value(node.child_by_field_name("left"), variables)
        if operator in ("&&", "and", "||", "or"):
            deciding = Truth.FALSE if operator in ("&&", "and") else Truth.TRUE
            if truth_of(left) in (deciding, Truth.OBSCURE):
                return truth_of(left)
            right = truth_of(self._value(node.child_by_field_name("right"), variables))
            return right if truth_of(left) is not None or right in (deciding, Truth.OBSCURE) else None
        right_value = self._value(node.child_by_field_name("right"), variables)
        truths = truth_of(left), truth_of(right_value)
        if operator in ("==", "!=") and Truth.FALSE in truths and not {None, Truth.OBSCURE}.intersection(truths):
            return Truth.TRUE if (truths[0] is truths[1]) == (operator == "==") else Truth.FALSE
        if _COUNTS_ITEMS.fullmatch(text_of(node)):  # with only one item in the list, that one is not null
            return Truth.OBSCURE
        return self._derived([left, right_value], node, variables)

    def _choose(self, node: Node, variables: Variables) -> Value:
        truth = truth_of(self._value(node.child_by_field_name("condition"), variables))
        then, otherwise = node.child_by_field_name("consequence"), node.child_by_field_name("alternative")
        if truth is Truth.OBSCURE:
            return truth
        if truth is None:
            return join(self._value(then, variables), self._value(otherwise, variables))
        value = self._value(then if truth is Truth.TRUE else otherwise, variables)
        return value if is_followed(value) else Truth.OBSCURE  # it may stand for the test later

    def _dereference(self, node: Node, variables: Variables) -> Value:
        operand = node.child_by_field_name("argument")
        operator = text_of(node.child_by_field_name("operator"))
        if operator == "&":
            if is_followed(variables.get(text_of(operand))):  # whoever gets the address may change it
                variables[text_of(operand)] = Truth.OBSCURE
            return None
        value = self._value(operand, variables)
        if operator in ("->", "*") and isinstance(value, Null) and not value.is_list and operand is not None:
            raise NullUse(value.output, text_of(operand), self._span(operand))
        return Truth.OBSCURE if value is Truth.OBSCURE and operator == "." else None

    def _call(self, node: Node, variables: Variables) -> Value:
        callee = node.child_by_field_name("function")
        assert callee is not None
        name = name_of(callee)
        expressions = parts_of(node.child_by_field_name("arguments"))
        owner = None
        if callee.type == "field_expression":
            self._value(callee, variables)
            owner = self._value(callee.child_by_field_name("argument"), variables)
        arguments = [self._argument(expression, variables) for expression in expressions]
        if name in _CASTS and len(arguments) == 1:
            return arguments[0]
        if isinstance(owner, Null):
            if name in ("begin", "cbegin", "erase"):  # an algorithm may test or drop the null items
                variables[text_of(callee.child_by_field_name("argument"))] = Truth.OBSCURE
                return Truth.OBSCURE
            return item_of(owner) if name in ("at", "front", "back") else None
        is_tested = bool(arguments) and is_followed(arguments[0]) and self._mentions(node, variables, Null)
        if is_tested and _ASSERTION.fullmatch(name):  # it may be meant to reject a null pointer
            raise _LostTrack
        nulls = {
            value.output: expression
            for value, expression in zip(arguments, expressions, strict=True)
            if isinstance(value, Null)
        }
        if not nulls:
            return self._derived([owner, variables.get(text_of(callee)), *arguments], node, variables)
        if name in _REPLACING or name.isupper():  # a macro may do anything
            variables.update((text_of(expression), Truth.OBSCURE) for expression in nulls.values())
        if _CONSTANT_IN_TEMPLATE.search(text_of(callee)):  # it may say which outputs there are
            return Truth.OBSCURE
        first = arguments[0]
        if callee.type == "field_expression" and name in _ALLOCATORS and isinstance(first, Null):
            raise NullUse(first.output, text_of(expressions[0]), self._span(expressions[0]))
        if callee.type == "field_expression":
            variables[text_of(callee.child_by_field_name("argument"))] = Truth.OBSCURE  # it may keep the pointer
            return Truth.OBSCURE
        try:
            self._follow(self._class_or_function(callee, variables), tuple(map(_as_passed, expressions, arguments)))
        except NullUse as use:
            passed = nulls[use.output]
            use.places.append((text_of(passed), self._span(passed)))
            raise
        return Truth.OBSCURE

    def _argument(self, node: Node, variables: Variables) -> Value:
        """Evaluate an argument. A lambda in parentheses is what a macro that dispatches on the dtype runs."""
        inner = parts_of(node)[0] if node.type == "parenthesized_expression" and parts_of(node) else None
        if inner is None or inner.type != "lambda_expression":
            return self._value(node, variables)
        self._branch(None, [inner.child_by_field_name("body")], [], variables)
        return None

    def _class_or_function(self, callee: Node, variables: Variables) -> str:
        if callee.type == "call_expression":  # a functor that is made on the spot
            return name_of(callee.child_by_field_name("function"))
        value = variables.get(text_of(callee))
        return value.class_name if isinstance(value, Functor) else name_of(callee)

    def _follow(self, name: str, arguments: tuple[Value, ...]) -> None:
        """Walk a helper. Which overload or specialization is meant is not known, so all must use the same pointer."""
        if len(self._paths) >= MAX_CALL_DEPTH:
            return
        uses = []
        for function in self._functions.named(name, self._source):
            if function.may_replace_a_pointer:
                raise _LostTrack
            if function.takes(len(arguments)):
                if (function.body, arguments) in self._harmless:
                    return
                try:
                    self.enter(function, arguments)
                except NullUse as use:
                    uses.append(use)
                    continue
                except _LostTrack:
                    pass
                self._harmless.add((function.body, arguments))
                return
        if len({use.output for use in uses}) == 1:
            raise uses[0]

    def _span(self, node: Node) -> Span:
        return span_of(node, self._paths[-1])


def _as_passed(expression: Node, value: Value) -> Value:
    """Return what a helper knows of an argument. A number may say which outputs there are, and a functor is dropped."""
    if expression.type == "number_literal":
        return Truth.OBSCURE
    return None if isinstance(value, Functor) else value


def _may_leave(statements: Sequence[Node | None]) -> bool:
    return any(statement and _MAY_LEAVE.search(statement.text or b"") for statement in statements)

"""Lowers libcst's expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import libcst as cst

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Block, Body, Const, Display, Expression, Flow, Name, Opaque

_MAX_DIGITS = 60
_CONSTANTS = {"None": None, "True": True, "False": False}
_SYMBOLS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "LeftShift": "<<",
    "RightShift": ">>",
    "MatrixMultiply": "@",
    "BitAnd": "&",
    "BitOr": "|",
    "BitXor": "^",
    "BitInvert": "~",
    "Plus": "+",
    "Minus": "-",
    "Not": "not",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
    "Equal": "==",
    "NotEqual": "!=",
    "Is": "is",
    "IsNot": "is not",
    "In": "in",
    "NotIn": "not in",
}


class Unsupported(Exception):
    """A kind of node that the lowering does not know, as a newer libcst may bring."""


def symbol_of(operator: cst.CSTNode) -> str:
    return _SYMBOLS[type(operator).__name__.removesuffix("Assign")]


def inline(statements: Block, flow: Flow = "plain") -> Body:
    """Return a body whose statements are lowered already."""
    return Body(lambda: (statements, flow))


class ExpressionLowering:
    """Lowers the expressions of one statement.

    `class_name` is that of the class around it, with which private names are mangled. `words` has what the
    placeholders in the statement's skeleton stand for.
    """

    def __init__(self, class_name: str, words: Mapping[str, str]) -> None:
        self.class_name = class_name
        self.words = words
        self.flow: Flow = "plain"  # whether the code lowered so far yields

    def expression(self, node: cst.CSTNode) -> Expression:
        if type(node) not in self.EXPRESSIONS:
            raise Unsupported(type(node).__name__)
        return self.EXPRESSIONS[type(node)](self, node)

    def optional(self, node: cst.CSTNode | None) -> Expression | None:
        return None if node is None else self.expression(node)

    def spelled(self, node: cst.Name | cst.SimpleString | cst.Integer | cst.Float | cst.Imaginary) -> str:
        """Return a token as the source spells it."""
        return self.words.get(node.value) or node.value

    def mangled(self, node: cst.Name) -> str:
        """Return a name as Python stores it: within the class `A`, `__x` is `_A__x`."""
        name = self.words.get(node.value) or node.value
        if name[:2] == "__" and name[-2:] != "__" and self.class_name.strip("_"):
            return f"_{self.class_name.lstrip('_')}{name}"
        return name

    def _name(self, node: cst.Name) -> Expression:
        if node.value in _CONSTANTS:
            return Const(_CONSTANTS[node.value])
        return Name(self.mangled(node), node)

    def _attribute(self, node: cst.Attribute) -> Expression:
        return form.Attribute(self.expression(node.value), self.mangled(node.attr), node)

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> Expression:
        text = self.spelled(node)
        if len(text) > _MAX_DIGITS:
            return Opaque("a number past the size limit")
        if text.isdigit():
            return Const(int(text))
        return Const(ast.literal_eval(text))

    def _string(self, node: cst.SimpleString) -> Expression:
        text = self.spelled(node)
        is_plain = text[0] in "'\"" and text[1] != text[0] and "\\" not in text  # no prefix, triple quote or escape
        if is_plain:
            return form.String(text[1:-1], node)
        try:
            value = ast.literal_eval(text)
        except (SyntaxError, ValueError):
            return Opaque("a string with an escape that Python rejects")
        if isinstance(value, bytes):
            return Const(value)
        return form.String(value, node)

    def _adjacent_strings(self, node: cst.ConcatenatedString) -> Expression:
        parts = []
        rest = node
        while type(rest.right) is cst.ConcatenatedString:
            parts.append(self.expression(rest.left))
            rest = rest.right
        parts += [self.expression(rest.left), self.expression(rest.right)]
        texts = [part.value for part in parts if type(part) is form.String]
        if any(type(part) is Const for part in parts):
            return Opaque("adjacent bytes")
        if len(texts) == len(parts):
            return form.String("".join(texts), node)
        return form.Format("{}" * len(parts), tuple(parts))

    def _formatted_string(self, node: cst.FormattedString | cst.TemplatedString) -> Expression:
        fields: list[Expression] = []
        is_plain = type(node) is cst.FormattedString

        def template(parts: Sequence[Any]) -> str:
            nonlocal is_plain
            text = ""
            for part in parts:
                if hasattr(part, "expression"):
                    fields.append(self.expression(part.expression))
                    is_plain = is_plain and not part.equal
                    conversion = f"!{part.conversion}" if part.conversion else ""
                    text += "{" + conversion + ":" + template(part.format_spec or ()) + "}"
                else:
                    text += part.value
            return text

        text = template(node.parts)
        if "\\" in text and "r" not in node.start.lower():
            try:
                text = ast.literal_eval(f"{node.end}{text}{node.end}")
            except (SyntaxError, ValueError):
                is_plain = False
        if is_plain:
            return form.Format(text, tuple(fields))
        return Opaque("a format that is not evaluated", tuple(fields))

    def key(self, node: cst.CSTNode) -> Expression:
        """Lower a key or a comparand. A string there is a plain constant, as nobody asks for its place."""
        key = self.expression(node)
        return Const(key.value) if type(key) is form.String else key

    def _subscript(self, node: cst.Subscript) -> Expression:
        indices = [self._index(element.slice) for element in node.slice]
        is_single = len(indices) == 1 and node.slice[0].comma is cst.MaybeSentinel.DEFAULT
        index = indices[0]
        if not is_single or type(index) is form.Starred:
            index = _display("tuple", indices)
        return form.Subscript(self.expression(node.value), index, node)

    def _index(self, node: cst.BaseSlice) -> Expression:
        if isinstance(node, cst.Index):
            return form.Starred(self.expression(node.value)) if node.star else self.key(node.value)
        assert isinstance(node, cst.Slice)
        return _display("slice", [self.optional(bound) or Const(None) for bound in (node.lower, node.upper, node.step)])

    def call(self, callee: Expression, args: Sequence[cst.Arg], at: cst.CSTNode) -> form.Call:
        positional: list[Expression] = []
        keywords = []
        for arg in args:
            value = self.expression(arg.value)
            if arg.keyword:
                keywords.append(form.Keyword(self.spelled(arg.keyword), value, arg.keyword))
            elif arg.star == "**":
                keywords.append(form.Keyword("", value, None))
            elif arg.star:
                positional.append(form.Starred(value))
            else:
                positional.append(value)
        spreads = any(arg.star for arg in args)
        return form.Call(callee, tuple(positional), tuple(keywords), spreads, at)

    def _sequence(self, node: cst.Tuple | cst.List | cst.Set) -> Expression:
        return _display(_SEQUENCES[type(node)], [self.expression(element) for element in node.elements], node)

    def _dict(self, node: cst.Dict) -> Expression:
        entries: list[Expression] = []
        for element in node.elements:
            if type(element) is cst.DictElement:
                entries.append(Display("tuple", (self.key(element.key), self.expression(element.value))))
            else:
                entries.append(form.Starred(self.expression(element.value)))
        return Display("dict", tuple(entries), None, node)

    def _comprehension(self, node: cst.ListComp | cst.SetComp | cst.GeneratorExp | cst.DictComp) -> Expression:
        def loop(clause: cst.CompFor, source: Expression) -> form.Statement:
            inner = clause.inner_for_in
            body: form.Statement = form.Leave("yield", item)
            if inner:
                body = loop(inner, self.expression(inner.iter))
            for condition in reversed(clause.ifs):
                body = form.If(self.expression(condition.test), (body,))
            return form.Loop(self.expression(clause.target), source, (body,))

        if isinstance(node, cst.DictComp):
            item: Expression = Display("tuple", (self.expression(node.key), self.expression(node.value)))
        else:
            item = self.expression(node.elt)
        body = inline((loop(node.for_in, Name(".0")),), "generator")
        return form.Comprehension(_COMPREHENSIONS[type(node)], self.expression(node.for_in.iter), body, node)

    def _starred_dict_comprehension(self, node: cst.StarredDictComp) -> Expression:
        mappings = self._comprehension(cst.ListComp(node.value, node.for_in))
        return Opaque("`**` in a comprehension", (mappings,))

    def _unary(self, node: cst.UnaryOperation) -> Expression:
        symbol = symbol_of(node.operator)
        operand = self.expression(node.expression)
        if symbol == "-" and type(operand) is Const and isinstance(operand.value, (int, float)):
            return Const(-operand.value)
        return form.Unary(symbol, operand)

    def _binary(self, node: cst.BinaryOperation) -> Expression:
        return form.Operation(symbol_of(node.operator), self.expression(node.left), self.expression(node.right))

    def _logical(self, node: cst.BooleanOperation) -> Expression:
        return form.Logical(type(node.operator) is cst.And, self.expression(node.left), self.expression(node.right))

    def _comparison(self, node: cst.Comparison) -> Expression:
        """Lower `a < b < c` to `a < (middle := b) and middle < c`."""

        def chain(left: Expression, first: cst.ComparisonTarget, *rest: cst.ComparisonTarget) -> Expression:
            symbol = symbol_of(first.operator)
            right = self.key(first.comparator)
            if not rest:
                return form.Operation(symbol, left, right)
            middle = Name(".compared")
            return form.Logical(True, form.Operation(symbol, left, form.Walrus(middle, right)), chain(middle, *rest))

        return chain(self.expression(node.left), *node.comparisons)

    def _walrus(self, node: cst.NamedExpr) -> Expression:
        name = cst.ensure_type(node.target, cst.Name)
        return form.Walrus(Name(self.mangled(name), name), self.expression(node.value))

    def signature(self, node: cst.Parameters) -> form.Signature:
        def name(parameter: object) -> str:
            return self.mangled(parameter.name) if type(parameter) is cst.Param else ""

        positional = (*node.posonly_params, *node.params)
        defaults = (
            form.Keyword(name(parameter), self.expression(parameter.default), None)
            for parameter in (*positional, *node.kwonly_params)
            if parameter.default
        )
        return form.Signature(
            positional=tuple(map(name, positional)),
            keyword_only=tuple(map(name, node.kwonly_params)),
            star=name(node.star_arg),
            double_star=name(node.star_kwarg),
            defaults=tuple(defaults),
            positional_only=len(node.posonly_params),
        )

    def _lambda(self, node: cst.Lambda) -> Expression:
        inner = ExpressionLowering(self.class_name, self.words)
        body = inline((form.Leave("return", inner.expression(node.body)),), inner.flow)
        return form.Lambda(form.Define("<lambda>", (), self.signature(node.params), False, node, body))

    def _yield(self, node: cst.Yield) -> Expression:
        self.flow = "irregular"
        value = node.value.item if isinstance(node.value, cst.From) else node.value
        return Opaque("what a generator is sent", (self.optional(value) or Const(None),))

    EXPRESSIONS: ClassVar[dict[type, Callable[[ExpressionLowering, Any], Expression]]] = {
        cst.Attribute: _attribute,
        cst.Await: lambda self, node: form.Unary("await", self.expression(node.expression)),
        cst.BinaryOperation: _binary,
        cst.BooleanOperation: _logical,
        cst.Call: lambda self, node: self.call(self.expression(node.func), node.args, node),
        cst.Comparison: _comparison,
        cst.ConcatenatedString: _adjacent_strings,
        cst.Dict: _dict,
        cst.Element: lambda self, node: self.expression(node.value),
        cst.Ellipsis: lambda self, node: Opaque("`...`"),
        cst.IfExp: lambda self, node: form.Conditional(*map(self.expression, (node.test, node.body, node.orelse))),
        cst.Lambda: _lambda,
        cst.Name: _name,
        cst.NamedExpr: _walrus,
        cst.SimpleString: _string,
        cst.StarredDictComp: _starred_dict_comprehension,
        cst.StarredElement: lambda self, node: form.Starred(self.expression(node.value)),
        cst.Subscript: _subscript,
        cst.UnaryOperation: _unary,
        cst.Yield: _yield,
        **dict.fromkeys((cst.DictComp, cst.GeneratorExp, cst.ListComp, cst.SetComp), _comprehension),
        **dict.fromkeys((cst.Float, cst.Imaginary, cst.Integer), _number),
        **dict.fromkeys((cst.FormattedString, cst.TemplatedString), _formatted_string),
        **dict.fromkeys((cst.List, cst.Set, cst.Tuple), _sequence),
    }


_SEQUENCES: dict[type, Literal["tuple", "list", "set"]] = {cst.Tuple: "tuple", cst.List: "list", cst.Set: "set"}
_COMPREHENSIONS: dict[type, Literal["list", "set", "dict", "generator"]] = {
    cst.DictComp: "dict",
    cst.GeneratorExp: "generator",
    cst.ListComp: "list",
    cst.SetComp: "set",
}


def _display(kind: Literal["tuple", "list", "set", "slice"], items: list[Expression], at: object = None) -> Display:
    constants = [item.value for item in items if type(item) is Const]
    if len(constants) == len(items):
        return Display(kind, tuple(items), tuple(constants), at)
    return Display(kind, tuple(items), None, at)

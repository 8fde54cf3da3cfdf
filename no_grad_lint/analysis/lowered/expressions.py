"""Lowers libcst's expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import libcst as cst

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Block, Body, Const, Display, Expression, Flow, Name, Opaque

_MAX_DIGITS = 60
_WORDS = {"None": None, "True": True, "False": False}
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
    return Body(lambda: (statements, flow))


class ExpressionLowering:
    """`owner` is the class whose private names are mangled. `words` are those taken out of a skeleton."""

    def __init__(self, owner: str, words: Mapping[str, str]) -> None:
        self.owner, self.words = owner, words
        self.flow: Flow = "plain"  # what the code lowered so far yields

    def expression(self, node: cst.CSTNode) -> Expression:
        if type(node) not in self.EXPRESSIONS:
            raise Unsupported(type(node).__name__)
        return self.EXPRESSIONS[type(node)](self, node)

    def optional(self, node: cst.CSTNode | None) -> Expression | None:
        return None if node is None else self.expression(node)

    def spelled(self, node: cst.Name | cst.SimpleString | cst.Integer | cst.Float | cst.Imaginary) -> str:
        return self.words.get(node.value) or node.value

    def mangled(self, node: cst.Name) -> str:
        name = self.words.get(node.value) or node.value
        is_private = self.owner and name[:2] == "__" and name[-2:] != "__" and self.owner.strip("_")
        return f"_{self.owner.lstrip('_')}{name}" if is_private else name

    def _name(self, node: cst.Name) -> Expression:
        return Const(_WORDS[node.value]) if node.value in _WORDS else Name(self.mangled(node), node)

    def _attribute(self, node: cst.Attribute) -> Expression:
        return form.Attribute(self.expression(node.value), self.mangled(node.attr), node)

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> Expression:
        if len(text := self.spelled(node)) > _MAX_DIGITS:
            return Opaque("a number past the size limit")
        return Const(int(text) if text.isdigit() else ast.literal_eval(text))

    def _string(self, node: cst.SimpleString) -> Expression:
        text = self.spelled(node)
        if text[0] in "'\"" and "\\" not in text and text[1] != text[0]:
            return form.String(text[1:-1], node)
        try:
            value = ast.literal_eval(text)
        except (SyntaxError, ValueError):
            return Opaque("a string with an escape that Python rejects")
        return Const(value) if isinstance(value, bytes) else form.String(value, node)

    def _adjacent_strings(self, node: cst.ConcatenatedString) -> Expression:
        parts, rest = [], node
        while type(rest.right) is cst.ConcatenatedString:
            parts.append(self.expression(rest.left))
            rest = rest.right
        parts += [self.expression(rest.left), self.expression(rest.right)]
        texts = [part.value for part in parts if type(part) is form.String]
        if any(type(part) is Const for part in parts):
            return Opaque("adjacent bytes")
        return (
            form.String("".join(texts), node) if len(texts) == len(parts) else form.Format("{}" * len(parts), (*parts,))
        )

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
                    text += (
                        f"{{{'!' * bool(part.conversion)}{part.conversion or ''}:{template(part.format_spec or ())}}}"
                    )
                else:
                    text += part.value
            return text

        text = template(node.parts)
        if "\\" in text and "r" not in node.start.lower():
            try:
                text = ast.literal_eval(f"{node.end}{text}{node.end}")
            except (SyntaxError, ValueError):
                is_plain = False
        return form.Format(text, tuple(fields)) if is_plain else Opaque("a format that is not evaluated", tuple(fields))

    def key(self, node: cst.CSTNode) -> Expression:
        """Nobody asks where a key stands."""
        key = self.expression(node)
        return Const(key.value) if type(key) is form.String else key

    def _subscript(self, node: cst.Subscript) -> Expression:
        indices = [self._index(element.slice) for element in node.slice]
        is_single = len(indices) == 1 and node.slice[0].comma is cst.MaybeSentinel.DEFAULT
        index = indices[0] if is_single and type(indices[0]) is not form.Starred else _display("tuple", indices)
        return form.Subscript(self.expression(node.value), index, node)

    def _index(self, node: cst.BaseSlice) -> Expression:
        if isinstance(node, cst.Index):
            return form.Starred(self.expression(node.value)) if node.star else self.key(node.value)
        assert isinstance(node, cst.Slice)
        return _display("slice", [self.optional(each) or Const(None) for each in (node.lower, node.upper, node.step)])

    def call(self, callee: Expression, args: Sequence[cst.Arg], at: cst.CSTNode) -> form.Call:
        positional, keywords, spreads = [], [], False
        for arg in args:
            value = self.expression(arg.value)
            spreads = spreads or bool(arg.star)
            if arg.keyword or arg.star == "**":
                keywords.append(form.Keyword(self.spelled(arg.keyword) if arg.keyword else "", value, arg.keyword))
            else:
                positional.append(form.Starred(value) if arg.star else value)
        return form.Call(callee, tuple(positional), tuple(keywords), spreads, at)

    def _sequence(self, node: cst.Tuple | cst.List | cst.Set) -> Expression:
        items = [self.expression(each.value if type(each) is cst.Element else each) for each in node.elements]
        return _display(
            "tuple" if type(node) is cst.Tuple else "list" if type(node) is cst.List else "set", items, node
        )

    def _dict(self, node: cst.Dict) -> Expression:
        entries = (
            Display("tuple", (self.key(each.key), self.expression(each.value)))
            if type(each) is cst.DictElement
            else form.Starred(self.expression(each.value))
            for each in node.elements
        )
        return Display("dict", tuple(entries), None, node)

    def _comprehension(self, node: cst.ListComp | cst.SetComp | cst.GeneratorExp | cst.DictComp) -> Expression:
        def loop(clause: cst.CompFor, source: Expression) -> form.Statement:
            inner = clause.inner_for_in
            body = loop(inner, self.expression(inner.iter)) if inner else form.Leave("yield", item)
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
        symbol, operand = symbol_of(node.operator), self.expression(node.expression)
        if symbol == "-" and type(operand) is Const and isinstance(operand.value, (int, float)):
            return Const(-operand.value)
        return form.Unary(symbol, operand)

    def _binary(self, node: cst.BinaryOperation) -> Expression:
        return form.Operation(symbol_of(node.operator), self.expression(node.left), self.expression(node.right))

    def _logical(self, node: cst.BooleanOperation) -> Expression:
        return form.Logical(type(node.operator) is cst.And, self.expression(node.left), self.expression(node.right))

    def _comparison(self, node: cst.Comparison) -> Expression:
        def chain(left: Expression, first: cst.ComparisonTarget, *rest: cst.ComparisonTarget) -> Expression:
            symbol, right = symbol_of(first.operator), self.key(first.comparator)
            if not rest:
                return form.Operation(symbol, left, right)
            kept = Name(".compared")
            return form.Logical(True, form.Operation(symbol, left, form.Walrus(kept, right)), chain(kept, *rest))

        return chain(self.expression(node.left), *node.comparisons)

    def _walrus(self, node: cst.NamedExpr) -> Expression:
        name = cst.ensure_type(node.target, cst.Name)
        return form.Walrus(Name(self.mangled(name), name), self.expression(node.value))

    def signature(self, node: cst.Parameters) -> form.Signature:
        def name(parameter: object) -> str:
            return self.mangled(parameter.name) if type(parameter) is cst.Param else ""

        positional = (*node.posonly_params, *node.params)
        defaults = (
            form.Keyword(name(each), self.expression(each.default), None)
            for each in (*positional, *node.kwonly_params)
            if each.default
        )
        names = tuple(map(name, positional)), tuple(map(name, node.kwonly_params))
        return form.Signature(
            *names, name(node.star_arg), name(node.star_kwarg), tuple(defaults), len(node.posonly_params)
        )

    def _lambda(self, node: cst.Lambda) -> Expression:
        inner = ExpressionLowering(self.owner, self.words)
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


_COMPREHENSIONS: dict[type, Literal["list", "set", "dict", "generator"]] = {
    cst.DictComp: "dict",
    cst.GeneratorExp: "generator",
    cst.ListComp: "list",
    cst.SetComp: "set",
}


def _display(kind: Literal["tuple", "list", "set", "slice"], items: list[Expression], at: object = None) -> Display:
    values = tuple([item.value for item in items if type(item) is Const])
    return Display(kind, tuple(items), values if len(values) == len(items) else None, at)

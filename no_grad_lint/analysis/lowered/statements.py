"""Lowers libcst's statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, ClassVar

import libcst as cst

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.expressions import ExpressionLowering, Unsupported, inline, symbol_of
from no_grad_lint.analysis.lowered.form import Assign, Block, Body, Const, Expression, Leave, Name, Opaque, Statement

Lowered = Iterable[Statement]


class Lowering(ExpressionLowering):
    """Lowers statements. One of libcst's may become several of ours, or none."""

    def block(self, nodes: Sequence[cst.CSTNode]) -> Block:
        statements: list[Statement] = []
        for node in nodes:
            if type(node) not in self.STATEMENTS:
                raise Unsupported(type(node).__name__)
            statements += self.STATEMENTS[type(node)](self, node)
        return tuple(statements)

    def _dotted(self, node: cst.CSTNode | None) -> str:
        """Return a name such as `a.b.c` as text, or an empty string for any other node."""
        if isinstance(node, cst.Attribute):
            return f"{self._dotted(node.value)}.{self.spelled(node.attr)}"
        return self.spelled(node) if isinstance(node, cst.Name) else ""

    def _clause(self, node: cst.Else | cst.Finally | None) -> Block:
        return () if node is None else self.block(node.body.body)

    def _body(self, suite: cst.BaseSuite, class_name: str) -> Body:
        inner = Lowering(class_name, self.words)
        return inline(inner.block(suite.body), inner.flow)

    def _expression(self, node: cst.Expr) -> Lowered:
        if type(node.value) is cst.Yield:
            yield self._yield_statement(node.value)
        elif type(node.value) is not cst.Ellipsis:
            value = self.expression(node.value)
            if type(value) is not form.String:  # a docstring
                yield Assign((), value)

    def _yield_statement(self, node: cst.Yield) -> Statement:
        if self.flow == "plain":
            self.flow = "generator"
        if isinstance(node.value, cst.From):
            item = Name(".item")
            return form.Loop(item, self.expression(node.value.item), (Leave("yield", item),))
        return Leave("yield", self.optional(node.value))

    def _assign(self, node: cst.Assign) -> Lowered:
        targets = [self.expression(clause.target) for clause in node.targets]
        yield Assign(tuple(targets), self.expression(node.value))

    def _annotated(self, node: cst.AnnAssign) -> Lowered:
        target = self.expression(node.target)
        annotation = node.annotation.annotation
        if isinstance(annotation, cst.Subscript):
            annotation = annotation.value
        if type(target) is Name and not self._dotted(annotation).endswith("ClassVar"):
            yield form.Declare("field", target.name)
        if node.value is not None:
            yield Assign((target,), self.expression(node.value))

    def _update(self, node: cst.AugAssign) -> Lowered:
        yield form.Update(self.expression(node.target), symbol_of(node.operator), self.expression(node.value))

    def _declare(self, node: cst.Global | cst.Nonlocal) -> Lowered:
        for item in node.names:
            yield form.Declare("global" if type(node) is cst.Global else "nonlocal", self.mangled(item.name))

    def _import(self, node: cst.Import) -> Lowered:
        for item in node.names:
            yield form.Import(self._dotted(item.name), name="", alias=self._dotted(_as_target(item.asname)))

    def _import_from(self, node: cst.ImportFrom) -> Lowered:
        module = "." * len(node.relative) + self._dotted(node.module)
        if isinstance(node.names, cst.ImportStar):
            yield form.Import(module, "*", alias="")
            return
        for item in node.names:
            name = self._dotted(item.name)
            yield form.Import(module, name, alias=self._dotted(_as_target(item.asname)) or name)

    def _decorators(self, node: cst.FunctionDef | cst.ClassDef) -> tuple[Expression, ...]:
        return tuple(self.expression(line.decorator) for line in node.decorators)

    def _function(self, node: cst.FunctionDef) -> Lowered:
        decorators = self._decorators(node)
        name = self.mangled(node.name)
        body = self._body(node.body, self.class_name)
        yield form.Define(name, decorators, self.signature(node.params), bool(node.asynchronous), node.name, body)

    def _class(self, node: cst.ClassDef) -> Lowered:
        decorators = self._decorators(node)
        bases = self.call(Const(None), [*node.bases, *node.keywords], node.name)
        body = self._body(node.body, self.spelled(node.name))
        yield form.DefineClass(self.mangled(node.name), decorators, bases, node.name, body)

    def _if(self, node: cst.If) -> Lowered:
        test = self.expression(node.test)
        body = self.block(node.body.body)
        if isinstance(node.orelse, cst.If):
            yield form.If(test, body, self.block([node.orelse]))
        else:
            yield form.If(test, body, self._clause(node.orelse))

    def _for(self, node: cst.For) -> Lowered:
        target = self.expression(node.target)
        source = self.expression(node.iter)
        if node.asynchronous:
            source = Opaque("`async for`", (source,))
        yield form.Loop(target, source, self.block(node.body.body), self._clause(node.orelse))

    def _while(self, node: cst.While) -> Lowered:
        yield form.Loop(None, self.expression(node.test), self.block(node.body.body), self._clause(node.orelse))

    def _try(self, node: cst.Try | cst.TryStar) -> Lowered:
        body = self.block(node.body.body)
        handlers = tuple(map(self._handler, node.handlers))
        yield form.Try(body, handlers, self._clause(node.orelse), self._clause(node.finalbody))

    def _handler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> form.Handler:
        kinds = self.optional(node.type)
        if kinds and type(node) is cst.ExceptStarHandler:
            kinds = Opaque("`except*`", (kinds,))
        return form.Handler(kinds, self.optional(_as_target(node.name)), self.block(node.body.body))

    def _with(self, node: cst.With) -> Lowered:
        body = self.block(node.body.body)
        for clause in reversed(node.items):
            manager = self.expression(clause.item)
            if node.asynchronous:
                manager = Opaque("`async with`", (manager,))
            body = (form.With(manager, self.optional(_as_target(clause.asname)), body),)
        return body

    def _match(self, node: cst.Match) -> Lowered:
        """Lower a `match` to a chain of `if` statements."""
        subject = Name(".subject")
        rest: Block = ()
        for case in reversed(node.cases):
            test = self._pattern(case.pattern, subject)
            if case.guard:
                test = form.Logical(True, test, self.expression(case.guard))
            rest = (form.If(test, self.block(case.body.body), rest),)
        return Assign((subject,), self.expression(node.subject)), *rest

    def _pattern(self, node: cst.MatchPattern, subject: Expression) -> Expression:
        """Lower a pattern to a test of the subject, which also binds the pattern's names."""
        if isinstance(node, (cst.MatchValue, cst.MatchSingleton)):
            symbol = "==" if type(node) is cst.MatchValue else "is"
            return form.Operation(symbol, subject, self.expression(node.value))
        if isinstance(node, cst.MatchOr):
            tests = [self._pattern(alternative.pattern, subject) for alternative in node.patterns]
            return reduce(lambda left, right: form.Logical(False, left, right), tests)
        if isinstance(node, (cst.MatchList, cst.MatchTuple)) and cst.MatchStar not in map(type, node.patterns):
            return self._sequence_pattern(node.patterns, subject)
        if isinstance(node, cst.MatchAs):
            test = self._pattern(node.pattern, subject) if node.pattern else Const(True)
            names = [node.name] if node.name else []
            value = subject
        else:
            value = test = Opaque("a structural pattern", (subject,))
            names = list(_captures(node))
        bindings = [form.Walrus(Name(self.mangled(name), name), value) for name in names]
        if not bindings:
            return test
        return form.Logical(True, test, form.Display("tuple", tuple(bindings)))

    def _sequence_pattern(self, elements: Sequence[Any], subject: Expression) -> Expression:
        test: Expression = form.Call(Name(".is_sequence_of"), (subject, Const(len(elements))), (), False, None)
        for index, element in enumerate(elements):
            item = form.Subscript(subject, Const(index), None)
            test = form.Logical(True, test, self._pattern(element.value, item))
        return test

    STATEMENTS: ClassVar[dict[type, Callable[[Lowering, Any], Lowered]]] = {
        cst.AnnAssign: _annotated,
        cst.Assert: lambda self, node: [form.Assert(self.expression(node.test))],
        cst.Assign: _assign,
        cst.AugAssign: _update,
        cst.Break: lambda self, node: [Leave("break")],
        cst.ClassDef: _class,
        cst.Continue: lambda self, node: [Leave("continue")],
        cst.Del: lambda self, node: [Assign((self.expression(node.target),), None)],
        cst.Expr: _expression,
        cst.For: _for,
        cst.FunctionDef: _function,
        cst.If: _if,
        cst.Match: _match,
        cst.Pass: lambda self, node: (),
        cst.Raise: lambda self, node: [Leave("raise", self.optional(node.exc))],
        cst.Return: lambda self, node: [Leave("return", self.optional(node.value))],
        cst.SimpleStatementLine: lambda self, node: self.block(node.body),
        cst.TypeAlias: lambda self, node: [Assign((self.expression(node.name),), Opaque("a type alias"))],
        cst.While: _while,
        cst.With: _with,
        **dict.fromkeys((cst.Global, cst.Nonlocal), _declare),
        **dict.fromkeys((cst.Import, cst.LazyImport), _import),
        **dict.fromkeys((cst.ImportFrom, cst.LazyImportFrom), _import_from),
        **dict.fromkeys((cst.Try, cst.TryStar), _try),
    }


def _as_target(clause: cst.AsName | None) -> cst.CSTNode | None:
    """Return what follows `as`, if there is such a clause."""
    return clause.name if clause else None


def _captures(node: cst.CSTNode) -> Iterator[cst.Name]:
    """Yield the names that a pattern binds."""
    if isinstance(node, (cst.MatchAs, cst.MatchStar)) and node.name:
        yield node.name
    elif isinstance(node, cst.MatchMapping) and node.rest:
        yield node.rest
    for child in node.children:
        if type(child).__name__.startswith("Match"):
            yield from _captures(child)

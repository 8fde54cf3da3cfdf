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
    def block(self, nodes: Sequence[cst.CSTNode]) -> Block:
        found: list[Statement] = []
        for node in nodes:
            if type(node) not in self.STATEMENTS:
                raise Unsupported(type(node).__name__)
            found += self.STATEMENTS[type(node)](self, node)
        return tuple(found)

    def _dotted(self, node: cst.CSTNode | None) -> str:
        if isinstance(node, cst.Attribute):
            return f"{self._dotted(node.value)}.{self.spelled(node.attr)}"
        return self.spelled(node) if isinstance(node, cst.Name) else ""

    def _clause(self, node: cst.Else | cst.Finally | None) -> Block:
        return () if node is None else self.block(node.body.body)

    def _body(self, suite: cst.BaseSuite, owner: str) -> Body:
        inner = Lowering(owner, self.words)
        return inline(inner.block(suite.body), inner.flow)

    def _expression(self, node: cst.Expr) -> Lowered:
        if type(node.value) is cst.Yield:
            self.flow = "generator" if self.flow == "plain" else self.flow
            if isinstance(source := node.value.value, cst.From):
                yield form.Loop(item := Name(".item"), self.expression(source.item), (Leave("yield", item),))
            else:
                yield Leave("yield", self.optional(source))
        elif type(node.value) is not cst.Ellipsis and type(value := self.expression(node.value)) is not form.String:
            yield Assign((), value)

    def _assign(self, node: cst.Assign) -> Lowered:
        yield Assign(tuple([self.expression(each.target) for each in node.targets]), self.expression(node.value))

    def _annotated(self, node: cst.AnnAssign) -> Lowered:
        target, kind = self.expression(node.target), node.annotation.annotation
        head = self._dotted(kind.value if isinstance(kind, cst.Subscript) else kind)
        if type(target) is Name and not head.endswith("ClassVar"):
            yield form.Declare("field", target.name)
        if node.value is not None:
            yield Assign((target,), self.expression(node.value))

    def _update(self, node: cst.AugAssign) -> Lowered:
        yield form.Update(self.expression(node.target), symbol_of(node.operator), self.expression(node.value))

    def _declare(self, node: cst.Global | cst.Nonlocal) -> Lowered:
        for each in node.names:
            yield form.Declare("global" if type(node) is cst.Global else "nonlocal", self.mangled(each.name))

    def _import(self, node: cst.Import) -> Lowered:
        for each in node.names:
            yield form.Import(self._dotted(each.name), "", self._dotted(each.asname and each.asname.name))

    def _import_from(self, node: cst.ImportFrom) -> Lowered:
        module = "." * len(node.relative) + self._dotted(node.module)
        if isinstance(node.names, cst.ImportStar):
            yield form.Import(module, "*", "")
        else:
            for each in node.names:
                yield form.Import(
                    module, self._dotted(each.name), self._dotted(each.asname.name if each.asname else each.name)
                )

    def _function(self, node: cst.FunctionDef) -> Lowered:
        decorators = tuple([self.expression(each.decorator) for each in node.decorators])
        name, body = self.mangled(node.name), self._body(node.body, self.owner)
        yield form.Define(name, decorators, self.signature(node.params), bool(node.asynchronous), node.name, body)

    def _class(self, node: cst.ClassDef) -> Lowered:
        decorators = tuple([self.expression(each.decorator) for each in node.decorators])
        bases = self.call(Const(None), [*node.bases, *node.keywords], node.name)
        body = self._body(node.body, self.spelled(node.name))
        yield form.DefineClass(self.mangled(node.name), decorators, bases, node.name, body)

    def _if(self, node: cst.If) -> Lowered:
        test, body = self.expression(node.test), self.block(node.body.body)
        orelse = self.block([node.orelse]) if isinstance(node.orelse, cst.If) else self._clause(node.orelse)
        yield form.If(test, body, orelse)

    def _for(self, node: cst.For) -> Lowered:
        target, source = self.expression(node.target), self.expression(node.iter)
        source = Opaque("`async for`", (source,)) if node.asynchronous else source
        yield form.Loop(target, source, self.block(node.body.body), self._clause(node.orelse))

    def _while(self, node: cst.While) -> Lowered:
        yield form.Loop(None, self.expression(node.test), self.block(node.body.body), self._clause(node.orelse))

    def _try(self, node: cst.Try | cst.TryStar) -> Lowered:
        def handler(each: cst.ExceptHandler | cst.ExceptStarHandler) -> form.Handler:
            kinds = self.optional(each.type)
            kinds = Opaque("`except*`", (kinds,)) if kinds and type(node) is cst.TryStar else kinds
            return form.Handler(kinds, self.optional(each.name and each.name.name), self.block(each.body.body))

        body, handlers = self.block(node.body.body), tuple(map(handler, node.handlers))
        yield form.Try(body, handlers, self._clause(node.orelse), self._clause(node.finalbody))

    def _with(self, node: cst.With) -> Lowered:
        body = self.block(node.body.body)
        for each in reversed(node.items):
            manager = self.expression(each.item)
            manager = Opaque("`async with`", (manager,)) if node.asynchronous else manager
            body = (form.With(manager, self.optional(each.asname and each.asname.name), body),)
        return body

    def _match(self, node: cst.Match) -> Lowered:
        subject = Name(".subject")
        rest: Block = ()
        for case in reversed(node.cases):
            test = self._pattern(case.pattern, subject)
            test = form.Logical(True, test, self.expression(case.guard)) if case.guard else test
            rest = (form.If(test, self.block(case.body.body), rest),)
        return Assign((subject,), self.expression(node.subject)), *rest

    def _pattern(self, node: cst.MatchPattern, subject: Expression) -> Expression:
        """A test that also binds the pattern's names."""
        if isinstance(node, (cst.MatchValue, cst.MatchSingleton)):
            return form.Operation("==" if type(node) is cst.MatchValue else "is", subject, self.expression(node.value))
        if isinstance(node, cst.MatchOr):
            tests = [self._pattern(each.pattern, subject) for each in node.patterns]
            return reduce(lambda left, right: form.Logical(False, left, right), tests)
        if isinstance(node, (cst.MatchList, cst.MatchTuple)) and cst.MatchStar not in map(type, node.patterns):
            return self._sequence_pattern(node.patterns, subject)
        if isinstance(node, cst.MatchAs):
            test = self._pattern(node.pattern, subject) if node.pattern else Const(True)
            names, value = [node.name] if node.name else [], subject
        else:
            value = test = Opaque("a structural pattern", (subject,))
            names = list(_captures(node))
        bindings = [form.Walrus(Name(self.mangled(name), name), value) for name in names]
        return form.Logical(True, test, form.Display("tuple", tuple(bindings))) if bindings else test

    def _sequence_pattern(self, elements: Sequence[Any], subject: Expression) -> Expression:
        test: Expression = form.Call(Name(".is_sequence_of"), (subject, Const(len(elements))), (), False, None)
        for index, each in enumerate(elements):
            test = form.Logical(True, test, self._pattern(each.value, form.Subscript(subject, Const(index), None)))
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


def _captures(node: cst.CSTNode) -> Iterator[cst.Name]:
    if isinstance(node, (cst.MatchAs, cst.MatchStar)) and node.name:
        yield node.name
    elif isinstance(node, cst.MatchMapping) and node.rest:
        yield node.rest
    for child in node.children:
        if type(child).__name__.startswith("Match"):
            yield from _captures(child)

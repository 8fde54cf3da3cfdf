"""Parses Python with libcst, and lowers it to a small typed form of our own. No other package knows libcst.

`form.py` defines the nodes. `bodies.py` gives the body of a file, and each body is parsed (`parser.py`) and lowered
(`statements.py`, `expressions.py`) only when it is first needed. For code that is not evaluated, `effects.py` and
`flows.py` tell what it may call, read and write.

To support new syntax, lower it to the nodes that exist, as `match` is lowered to `If`, or else to `Opaque`. A new kind
of node also needs a handler in the interpreter.
"""

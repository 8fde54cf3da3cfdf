# The peer's task: find the calls that allocate a tensor. It knows no guard, no kernel and no op.
id: allocation
language: cpp
rule:
  kind: call_expression
  has: {field: function, regex: '\bAlloc\b'}

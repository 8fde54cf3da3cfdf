# The peer's task: find `no_grad_set` passed by keyword to a gradient check. It knows no op and no whitelist.
id: no-grad-set
language: python
rule:
  kind: keyword_argument
  has: {field: name, regex: ^no_grad_set$}
  inside:
    kind: argument_list
    inside: {kind: call, has: {field: function, regex: '\.check_grad(_with_place)?$'}}

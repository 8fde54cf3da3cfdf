"""An abstract interpreter for lowered code. It knows Python, and nothing of numpy, Paddle or test runners.

The model:

- A value that the source determines is computed exactly. Numbers, strings and tuples are Python's own; functions,
  classes and containers are the types in `values`.
- An `Unknown` is a value that the source does not determine. It has a reason, which reports quote, and it tracks the
  program's objects that it may be or contain. A parameter named `why` is an Unknown that is passed for its reason.
- A branch on an Unknown takes both arms. Where they disagree, the result is an `Either` of the two values, which
  remembers the condition, so that values chosen by the same `if` stay in step.
- All mutable state is in `Cells`, and writes are logged. So an arm runs in place and is then undone, and each cell is
  left with the join of what the two arms wrote. The comment at the top of `state` has the rules that this imposes.
- A value *escapes* when it is handed to code that is not evaluated. `escape` makes unknown all that such code may
  change. The same happens when a limit on steps or depth cuts the evaluation short, so what is not modelled costs
  precision but does not give a wrong answer.
- The project's own code is *passed over* where it is too costly to evaluate. Its `escape.Footprint`, which is all that
  the names in it can reach, tells what to make unknown instead.

Throughout, `vm` is the `Machine` and "the program" is the code under analysis. "The library" is `vm.library`, through
which the other packages supply models and collect facts. A *turn* is one iteration of a loop, and a *truth value* is
a bool, an Unknown or an Either of those.

All work is charged to `budget`, so a model that loops over the program's values has to charge for that.

To support a construct, lower it to a node of `lowered.form`, write a `Handler` for the node, and enter it in the
table at the end of `expressions` or `statements`.

To model a library function, write a `Method`, which takes the machine and an `Invocation`, and wrap it in a `Native`.
Enter it in `builtins`, or under its dotted name in `stdlib`. The models of other libraries live outside this package,
and the machine asks for them through `machine.Library`. A model must `escape` the arguments that it cannot follow.
"""

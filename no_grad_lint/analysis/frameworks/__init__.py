"""Models of unittest, pytest, `parameterized` and `mock`, and a runner for a module's tests.

A model is the value that stands for a framework's name in the evaluated program, as a rule a `Native`. Once a module
has been evaluated, `collection` finds its tests and `runner` runs each on a copy of the state that `setUp` leaves.
A *guard* is a skip, an expected failure or an exit that applies to the running code, and `guards` tracks those. A
*leak* is a test's write to an object that other tests share, and `leaks` makes it unknown to them.

To model another name, add it to the module named after its framework. To model another framework, add a module and
dispatch to it from `Frameworks.model`. Hand whatever a model does not cover to `escape`, so that it becomes unknown.
"""

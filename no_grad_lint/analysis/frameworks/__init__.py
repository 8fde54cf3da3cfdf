"""unittest, pytest, `parameterized` and `mock`: their models, and the running of a module's tests."""

"""Makes a sample of one of Paddle's op tests, for `assert_op_gradients` and for `probe`.

`recording` has the harness call the test's `python_api`, and keeps the call. For a test that has none, `legacy_op`
finds the op's function. `slots` reads a test's `inputs` and `outputs`, and needs neither Paddle nor numpy.
"""

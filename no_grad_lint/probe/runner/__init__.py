"""The part of `probe` that runs in Paddle's Python, which may be 3.8 and need not have no-grad-lint installed.

`messages` has the requests and their answers, and is all that the linter's own Python imports of this package. Each
request is served by one of three processes, so that a crash costs no more than it must:

    the runner           (`__main__`, `supervisor`) has imported Paddle, if that is safe to fork, and runs no test.
    the file's process   (`file_server`) imports one test file. It runs each class once, up to its gradient checks, and
                         keeps what they were given (`testfile`, `capture`).
    the trials' process  (`sample_server`) makes samples of that, with `gradcheck.op_tests`, and runs their trials.

For `--api`, `members` lists the `subjects`. The file's process goes `offline` and runs the `examples` in their
`docstrings` instead of a test.

A device's driver does not survive a fork. So with a device the runner leaves Paddle alone, and the file's process runs
the trials itself. A run of the project's harness (`exclude`) or of a script (`script`) has a process to itself.

`draft` writes the scripts of `--repro`, with `public_api`, `shrinking`, `scripting` and `spelling`.

To add a request, give it a class in `messages` and a branch in the server that has what it needs.
"""

"""The command line: flags and exit statuses, and nothing else.

Each command is a module with one click command, whose docstring is its help text. The command hands its flags to the
package that does the work, prints the report, and returns whether anything failed. It imports that package only when it
runs, which keeps the start quick.

To add a command, write its module and list it in `app.COMMANDS`. Flags that several commands share are in `options`.
"""

from no_grad_lint.cli.app import main, run

__all__ = ["main", "run"]

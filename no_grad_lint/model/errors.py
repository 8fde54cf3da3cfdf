"""The one error that users see."""


class LintError(Exception):
    """The tool cannot do its job. The message names the cause and, where there is one, the remedy."""

"""The errors that users see. Each message is one line that names the cause and the remedy."""


class WavecrawlError(Exception):
    """The work could not be done.

    `args[0]` is the message for the command line. `core.keywords` adds the one for Python.
    """

    with_keywords: str | None = None

    def __str__(self) -> str:
        return self.with_keywords or super().__str__()

    def _render_traceback_(self) -> list[str]:
        """Give IPython one line to show, since the package's own frames explain nothing."""
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class InputError(WavecrawlError, ValueError):
    """A URL, setting, file or folder that the user gave is unusable."""


class FieldError(InputError):
    """One argument of a command to a running crawl is unusable."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field
        self.problem = problem


def root_cause(error: BaseException) -> BaseException:
    """Return the first error of a chain, which libraries have wrapped in errors of their own."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error

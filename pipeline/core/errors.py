"""The errors that users see. Each message is one line that names the cause and the remedy."""


class WavecrawlError(Exception):
    """The work could not be done."""


class InputError(WavecrawlError, ValueError):
    """A URL, setting, file or folder that the user gave is unusable."""


class FieldError(InputError):
    """One argument of a command to a running crawl is unusable."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field


def root_cause(error: BaseException) -> BaseException:
    """Return the first error of a chain, which libraries have wrapped in errors of their own."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error

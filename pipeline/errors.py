"""The errors that users see. Each message is one line that names the cause and the remedy."""


class WavecrawlError(Exception):
    """The work could not be done."""


class InputError(WavecrawlError, ValueError):
    """A URL, setting, file or folder that the user gave is unusable."""

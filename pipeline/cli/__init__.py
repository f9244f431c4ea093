"""The command line is `python -m pipeline`, which is also installed as `wavecrawl`."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from pipeline.cli import commands
from pipeline.cli.arguments import parse
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.logs import printable


def main() -> NoReturn:
    """Run the command in `sys.argv` and exit. An expected error is printed as one line."""
    try:
        arguments = parse(sys.argv[1:])
        status = getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except WavecrawlError as error:
        print(f"wavecrawl: {printable(error.args[0])}", file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        status = commands.INTERRUPTED
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(status)

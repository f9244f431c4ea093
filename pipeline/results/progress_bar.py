"""Show on standard error how far a long job on stored pages has come."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_PLAIN_SECONDS = 5.0


@contextlib.contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds to the pages done. A log gets a plain line now and then."""
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    is_live = console.is_terminal or console.is_jupyter
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    bar = rich.progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not is_live
    )
    job = bar.add_task(title, total=total)
    last_line = time.monotonic()

    def advance(count: int) -> None:
        nonlocal last_line
        bar.advance(job, count)
        if not is_live and time.monotonic() - last_line >= _PLAIN_SECONDS:
            last_line = time.monotonic()
            print(f"{title}: {bar.tasks[0].completed:,.0f} of {total:,}", file=sys.stderr)

    with bar if is_live else contextlib.nullcontext():
        yield advance

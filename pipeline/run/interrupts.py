"""The first Ctrl-C asks a crawl to stop; the second does not wait."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def stop_requests(
    signals: list[signal.Signals], first: Callable[[], None], second: Callable[[], None]
) -> Iterator[Callable[[], bool]]:
    """Call `first` and `second` at these signals, and give a function that says if one has come.

    Outside the main thread, which alone gets signals, none ever comes.
    """
    asked = False

    def handle(*_: object) -> None:
        nonlocal asked
        react = second if asked else first
        asked = True
        react()

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield lambda: asked

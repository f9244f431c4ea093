"""Run a crawl in a thread of this process, and give the user a handle to steer it."""

from __future__ import annotations

import atexit
import concurrent.futures
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from pipeline.control import commands
from pipeline.control.command_queue import CommandQueue
from pipeline.results.crawl import Crawl

#: How many seconds a program that ends waits for its crawl to let go of the cluster.
_EXIT_PATIENCE = 10.0


class _ProgramEnded(BaseException):
    """Unwinds the crawl's thread, without the drain and the pictures of a stop."""


class Running(Crawl):
    """A `Crawl` that is under way. Get one from `pipeline.start`.

    Each command returns a sentence on what it did, once that is in effect and committed. It
    raises `InputError` for a bad value, and `WavecrawlError` if the crawl has ended.
    """

    def __init__(
        self, command_queue: CommandQueue, work: Callable[[Callable[[], bool]], Crawl]
    ) -> None:
        """`work` runs the crawl, and often calls the function that it is given."""
        self._command_queue, self._outcome = command_queue, concurrent.futures.Future[Crawl]()
        self._is_awaited = True  # as long as this waits for the folder
        self._has_program_ended = False
        self._thread = threading.Thread(target=self._run, args=(work,), name="wavecrawl")
        self._thread.daemon = True
        self._thread.start()
        try:
            command_queue.opened.wait()
        except KeyboardInterrupt:
            commands.send(command_queue, "stop", {})
            raise
        if command_queue.view["error"]:
            self.wait()
        self._is_awaited = False
        # Dask is imported by now, so this runs before its own hooks close what the crawl uses.
        atexit.register(self._cut_off)
        self._outcome.add_done_callback(lambda _: atexit.unregister(self._cut_off))
        super().__init__(command_queue.view["folder"])

    def __repr__(self) -> str:
        return f"<Running {self.path}: {self._command_queue.view['state']}>"

    @property
    def control_url(self) -> str | None:
        """The control page's address, which holds its token."""
        return self._command_queue.page

    def view(self) -> dict[str, Any]:
        """Return what the page and the widget show, as it was within the last second."""
        return self._command_queue.view

    def wait(self, timeout: float | None = None) -> Crawl:
        """Wait for the end, and raise what `pipeline.crawl` would have.

        After `timeout` seconds it raises TimeoutError. That, or an interrupt, ends only the wait.
        """
        self._is_awaited = True
        try:
            return self._outcome.result(timeout)
        finally:
            self._is_awaited = False

    def pause(self) -> str:
        """Start no request or render. Those under way still end."""
        return self._send("pause")

    def resume(self) -> str:
        return self._send("resume")

    def stop(self) -> Crawl:
        """End as after Ctrl-C, and `wait` for that. The same call resumes the crawl."""
        self._send("stop")
        return self.wait()

    def add(self, urls: str | Iterable[str], *, force: bool = False) -> str:
        """Put URLs at the front and their hosts into scope. `force` fetches known ones again."""
        is_many = isinstance(urls, Iterable) and not isinstance(urls, str)
        return self._send("add", url=list(urls) if is_many else urls, force=force)

    def set(self, **settings: Any) -> str:
        """Change `delay`, `per_host`, `concurrency` (None for no limit) or `follow`."""
        return self._send("set", **settings)

    def host(self, host: str, action: str | None = None, **own: float | None) -> str:
        """`action` is "allow", "disable", "purge" or "reset"; `delay=` gives the host its own."""
        return self._send("host", host=host, **({"action": action} if action else {}), **own)

    def rule(self, action: str, pattern: str, *, at: int = 1) -> str:
        """Put an "allow" or "deny" rule in this place of the list, or "remove" one.

        Examples
        --------
        >>> running.rule("deny", "/calendar/")  # doctest: +SKIP
        >>> running.rule("allow", "*.example.org/docs/")  # doctest: +SKIP
        """
        return self._send("rule", action=action, pattern=pattern, at=at)

    def release(self, pattern: str) -> str:
        """Fetch the URLs of the trap with this pattern after all, or those of "all" traps."""
        return self._send("release", pattern=pattern)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from pipeline.results.notebook import panel, widget

        # The HTML is for where there is no kernel, as in a saved notebook.
        bundle = widget.of(self._command_queue)._repr_mimebundle_(**options)
        return {**bundle, "text/html": panel.figures(self.view()), "text/plain": repr(self)}

    def _send(self, name: str, /, **given: Any) -> str:
        return commands.send(self._command_queue, name, given).result()

    def _cut_off(self) -> None:
        self._has_program_ended = True
        self._thread.join(_EXIT_PATIENCE)

    def _should_stop(self) -> bool:
        if self._has_program_ended:
            raise _ProgramEnded
        return False

    def _run(self, work: Callable[[Callable[[], bool]], Crawl]) -> None:
        command_queue = self._command_queue
        try:
            self._outcome.set_result(work(self._should_stop))
        except BaseException as error:
            if not self._is_awaited and threading.main_thread().is_alive():
                print(f"wavecrawl: {command_queue.view['error']}", file=sys.stderr)
            self._outcome.set_exception(error)

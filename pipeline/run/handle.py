"""Run a crawl in a thread of this process, and give the user a handle to steer it."""

from __future__ import annotations

import atexit
import concurrent.futures
import operator
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from pipeline.control import commands
from pipeline.control.command_queue import CommandQueue, EndedError
from pipeline.core.errors import WavecrawlError
from pipeline.core.keywords import in_keywords, public
from pipeline.results.crawl import Crawl
from pipeline.run import steering
from pipeline.run.plan import Plan

#: How many seconds a program that ends waits for its crawl to let go of the cluster.
_EXIT_PATIENCE = 10.0
_POLL_SECONDS = 0.1

#: The latest crawl that this process has started in each folder, with its plan.
_running: dict[str, tuple[Plan, Running]] = {}


def running_with(plan: Plan) -> Running | None:
    """Return the handle of the crawl that this process runs by the same plan, if there is one."""
    earlier, running = _running.get(plan.out, (plan, None))
    if running and running.view()["ended"]:
        del _running[plan.out]
        return None
    parts = operator.attrgetter("seeds", "given", "handler_digests")
    if running and parts(earlier) != parts(plan):
        raise WavecrawlError(
            f"{plan.out} is in use by a crawl with other URLs, settings or handlers; `stop()` "
            "its handle, which the earlier call returns again, or choose another --out"
        )
    return running


class _ProgramEnded(BaseException):
    """Unwinds the crawl's thread, without the drain and the pictures of a stop."""


class Running(Crawl):
    """A `Crawl` that is under way. Get one from `pipeline.start`.

    Each command returns a sentence on what it did, once that is in effect and committed. It
    raises `InputError` for a bad value, and after the run's end changes what a resume will do.
    """

    def __init__(
        self, plan: Plan, command_queue: CommandQueue, work: Callable[[Callable[[], bool]], Crawl]
    ) -> None:
        """`work` runs the crawl, and often calls the function that it is given."""
        self._command_queue, self._outcome = command_queue, concurrent.futures.Future[Crawl]()
        self._is_awaited = True  # as long as this waits for the folder
        self._has_program_ended = False
        self._thread = threading.Thread(target=self._run, args=(work,), name="wavecrawl")
        self._thread.daemon = True
        self._outputs: list[Any] = []  # in a notebook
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
        super().__init__(plan.out)
        _running[plan.out] = plan, self

    def __repr__(self) -> str:
        return f"<Running {self.path}: {self._command_queue.view['state']}>"

    @property
    def control_url(self) -> str | None:
        """The control page's address, which holds its token."""
        return self._command_queue.page

    def view(self) -> dict[str, Any]:
        """Return what the page and the widget show, as it was within the last second."""
        return self._command_queue.view

    @public
    def wait(self, timeout: float | None = None) -> Crawl:
        """Wait for the end, and raise what `pipeline.crawl` would have.

        After `timeout` seconds it raises TimeoutError. That, or an interrupt, ends only the wait.
        """
        self._is_awaited = True
        try:
            return self._outcome.result(timeout)
        finally:
            self._is_awaited = False
            for output in self._outputs if self._outcome.done() else ():
                output.close()

    def wait_for_pages(self, count: int) -> None:
        """Wait until `pages` has at least so many rows, or the run has ended."""
        while not self._outcome.done():
            counts = self.reader.state().counts
            if counts["done"] + counts["failed"] + counts["skipped"] >= count:
                return
            time.sleep(_POLL_SECONDS)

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
        """`action` is "allow", "disable", "purge", "restore" or "reset". `delay=` sets its own."""
        return self._send("host", host=host, **({"action": action} if action else {}), **own)

    def rule(self, action: str, pattern: str, *, at: int = 1) -> str:
        """Put an "allow" or "deny" rule in this place of the list, or "remove" one.

        Examples
        --------
        >>> running.rule("deny", "/calendar/")  # doctest: +SKIP
        >>> running.rule("allow", "*.example.org/docs/")  # doctest: +SKIP
        """
        return self._send("rule", action=action, pattern=pattern, at=at)

    def match(self, pattern: str) -> str:
        """Say which known URLs a rule with this pattern would cover. Nothing is changed."""
        return self._send("match", pattern=pattern)

    def retry(self, urls: str | Iterable[str] | None = None) -> str:
        """Fetch these pages again, or else all that have failed or have failed to render."""
        if urls is None:
            return self._send("retry")
        return self._send("retry", url=urls if isinstance(urls, str) else list(urls))

    def release(self, pattern: str) -> str:
        """Fetch the URLs of the trap with this pattern after all, or those of "all" traps."""
        return self._send("release", pattern=pattern)

    def _ipython_display_(self) -> None:
        from pipeline.results.notebook.widget import LiveOutput, is_in_notebook

        if is_in_notebook():
            self._outputs.append(LiveOutput(self._command_queue))
        else:
            print(repr(self))

    @public
    def _send(self, name: str, /, **given: Any) -> str:
        try:
            return in_keywords(commands.send(self._command_queue, name, given).result())
        except EndedError:
            if name in ("pause", "resume"):
                raise
        concurrent.futures.wait([self._outcome])  # until it has let go of the folder
        return in_keywords(steering.send(self.path, name, given))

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
                print(f"wavecrawl: {in_keywords(command_queue.view['error'])}", file=sys.stderr)
            self._outcome.set_exception(error)

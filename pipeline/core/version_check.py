"""Check that the processes of someone else's cluster have this release of Wavecrawl.

The check comes before any task is sent, because a task that a worker cannot unpickle ends it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pipeline.core.errors import WavecrawlError
from pipeline.core.settings import VERSION


def _probe(module: str) -> Callable[[], str | None]:
    """Return a function that says what is wrong with the process that runs it, or gives None."""
    wanted = VERSION

    def probe() -> str | None:  # nested, so that it travels by value
        from importlib import import_module, metadata

        try:
            import_module(module)
            found = metadata.version("wavecrawl")
        except Exception as error:
            return f"cannot import Wavecrawl ({error})"
        return None if found == wanted else f"has Wavecrawl {found}, not {wanted}"

    return probe


def require_scheduler(client: Any, module: str) -> None:
    """Raise an error unless the scheduler, which unpickles each task too, can import `module`."""
    if problem := client.run_on_scheduler(_probe(module)):
        raise WavecrawlError(f"the scheduler {problem}; install this release there")


def require_all(client: Any, module: str) -> None:
    """Raise an error unless the scheduler and every worker can import `module`."""
    require_scheduler(client, module)
    for worker, problem in client.run(_probe(module), on_error="ignore").items():
        if problem:
            raise WavecrawlError(f"worker {worker} {problem}; install this release there")


async def worker_error(client: Any, address: str) -> str | None:
    """Return why a worker cannot run a crawl, or None. Raise `OSError` if the worker has gone."""
    probe = _probe("pipeline.steps.extract.batch")
    answers = await client.run(probe, workers=[address], on_error="return", asynchronous=True)
    answer = answers.get(address, OSError())
    if isinstance(answer, OSError):
        raise answer
    return str(answer) if answer else None

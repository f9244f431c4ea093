"""Whether a process of someone else's cluster can run our tasks.

This is asked before any task is sent, because one that a worker cannot unpickle would end it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pipeline.core.errors import WavecrawlError
from pipeline.core.settings import VERSION


def _probe(module: str) -> Callable[[], str | None]:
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
    """The scheduler unpickles each task too."""
    if fault := client.run_on_scheduler(_probe(module)):
        raise WavecrawlError(f"the scheduler {fault}; install this release there")


def require_all(client: Any, module: str) -> None:
    require_scheduler(client, module)
    for worker, fault in client.run(_probe(module), on_error="ignore").items():
        if fault:
            raise WavecrawlError(f"worker {worker} {fault}; install this release there")


async def worker_error(client: Any, address: str) -> str | None:
    """Raises OSError if the worker has gone."""
    probe = _probe("pipeline.steps.extract.batch")
    answers = await client.run(probe, workers=[address], on_error="return", asynchronous=True)
    if isinstance(answer := answers.get(address, OSError()), OSError):
        raise answer
    return answer and str(answer)

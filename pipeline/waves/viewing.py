"""Make the view of a running crawl, which is plain JSON that every front end shows."""

from __future__ import annotations

import dataclasses
import itertools
import math
import time
from collections import deque
from operator import itemgetter
from typing import Any, NamedTuple

from pipeline.control.command_queue import CommandQueue
from pipeline.core.progress import Progress
from pipeline.core.steering import STEERED
from pipeline.frontier.states import LEFT_OUT, TaskState
from pipeline.frontier.view import FrontierView
from pipeline.waves.fetching import FetchDispatcher
from pipeline.waves.leases import Leases
from pipeline.waves.meter import Meter
from pipeline.waves.rendering import RenderDispatcher
from pipeline.waves.worker_pool import WorkerPool

#: The chart covers this many seconds, in at most this many points.
_CHART_SECONDS = 3600
_CHART_POINTS = 240
_RATE_SECONDS = 5
_MAX_HOSTS = 100
_MAX_IN_FLIGHT = 30
#: Counting by host reads the whole task table, so it may take only this share of the time.
_COUNTING_SHARE = 0.01


class _Sample(NamedTuple):
    """The totals until a moment, and how many tasks waited then."""

    time: float
    totals: dict[str, int]
    waiting: int


class ViewBuilder:
    """Replaces the view each second, whether anyone looks or not. docs/control.md describes it."""

    def __init__(
        self,
        command_queue: CommandQueue,
        meter: Meter,
        frontier: FrontierView,
        pool: WorkerPool,
        leases: Leases,
        fetcher: FetchDispatcher,
        renderer: RenderDispatcher,
    ) -> None:
        self._command_queue = command_queue
        self._meter = meter
        self._frontier = frontier
        self._pool = pool
        self._leases = leases
        self._fetcher = fetcher
        self._renderer = renderer
        self._began = time.time()
        self._samples = deque([_Sample(self._began, dict(meter.totals), 0)], _CHART_SECONDS + 1)
        self._next_sample = time.monotonic() + 1
        self._next_count = 0.0

    def tick(self, progress: Progress) -> bool:
        """Make a new view if a second has passed, and say whether it has."""
        if time.monotonic() < self._next_sample:
            return False
        self._next_sample = time.monotonic() + 0.95  # the driver's tick makes up the rest
        self._samples.append(_Sample(time.time(), dict(self._meter.totals), progress.waiting))
        self.renew(progress, recount=time.monotonic() >= self._next_count)
        return True

    def renew(self, progress: Progress, *, recount: bool = True) -> None:
        meter, frontier, samples = self._meter, self._frontier, self._samples
        settings = {name: getattr(frontier.pace, name) for name in STEERED}
        self._command_queue.screenshots = {about["id"]: png for about, png in meter.screenshots}
        self._command_queue.update(
            state=progress.phase,
            stays_up=progress.stays_up,
            seconds=round(time.time() - self._began, 1),
            counts={
                "done": progress.done,
                "failed": progress.failed,
                "skipped": frontier.count(TaskState.SKIPPED),
                "waiting": progress.waiting,
                "running": frontier.count(TaskState.RUNNING),
                "left_out": frontier.count(*LEFT_OUT),
                "rendered": progress.rendered,
                "to_render": progress.to_render,
            },
            totals=dict(meter.totals),
            rate=_rates(samples[max(0, len(samples) - 1 - _RATE_SECONDS)], samples[-1]),
            rates=self._chart(),
            settings=settings | {"follow": frontier.steering.unfollowed_from is None},
            rules=list(map(dataclasses.asdict, frontier.steering.rules)),
            traps=[trap.as_json() for trap in frontier.traps()],
            steps=[
                {"step": step, "count": spent.count, "seconds": round(spent.seconds, 3)}
                for step, spent in meter.steps.items()
            ],
            events=list(meter.events),
            errors=list(meter.errors),
            screenshots=[about for about, _ in meter.screenshots],
            **self._workers(),
            **(self._hosts() if recount else {}),
        )

    def _chart(self) -> list[dict[str, float]]:
        samples = list(self._samples)
        stride = math.ceil(len(samples) / _CHART_POINTS)
        points = samples[(len(samples) - 1) % stride :: stride]  # the newest is one of them
        return [
            {"time": round(end.time, 1), "waiting": end.waiting, **_rates(start, end)}
            for start, end in itertools.pairwise(points)
        ]

    def _workers(self) -> dict[str, Any]:
        workers, in_flight = [], []
        for session in self._pool.sessions:
            load = self._fetcher.load_of(session)
            renders = self._renderer.in_flight(session)
            workers.append(
                {
                    "address": session.address,
                    "sites": self._leases.site_counts[session],
                    "tasks": len(load.jobs),
                    "requests": load.requests,
                    "renders": len(renders),
                    "has_browser": session.has_browser,
                }
            )
            for step, ages in (("fetch", load.oldest), ("render", renders)):
                in_flight += [
                    {"step": step, "url": url, "seconds": round(age, 2), "worker": session.address}
                    for url, age in ages
                ]
        in_flight.sort(key=itemgetter("seconds"), reverse=True)
        return {
            "workers": workers,
            "requests": sum(self._fetcher.load_of(each).requests for each in self._pool.sessions),
            "in_flight": in_flight[:_MAX_IN_FLIGHT],
        }

    def _hosts(self) -> dict[str, Any]:
        """Describe the hosts that control has touched, and then the busiest."""
        began = time.thread_time()
        pace, steering = self._frontier.pace, self._frontier.steering
        touched = [*steering.access, *steering.delays][:_MAX_HOSTS]
        counts = self._frontier.count_by_host(touched, _MAX_HOSTS)
        hosts = [
            {
                "host": host,
                "state": self._state_of(host),
                **count._asdict(),
                "mean_seconds": self._meter.mean_seconds(host),
                "delay": max(pace.delay_of(host), self._leases.crawl_delays.get(host, 0)),
                "own_delay": steering.delays.get(host),
                "access": steering.access.get(host),
            }
            for host, count in counts.by_host.items()
        ]
        self._next_count = time.monotonic() + (time.thread_time() - began) / _COUNTING_SHARE
        return {"hosts": hosts, "host_count": counts.host_count}

    def _state_of(self, host: str) -> str:
        frontier = self._frontier
        if frontier.steering.access.get(host) == "disabled":
            return "disabled"
        origins = frontier.origins_of(host)
        lost = [origin.partition(":")[0] for origin in origins if origin in frontier.given_up]
        if lost:  # a host may well serve only one of http and https
            return "given up" if len(lost) == len(origins) else f"in scope, but {lost[0]} given up"
        if seconds := self._leases.pause_left(host):
            return f"waits {math.ceil(seconds):,} s"
        return "in scope" if frontier.has_origin_in_scope(f"http://{host}") else "out of scope"


def _rates(start: _Sample, end: _Sample) -> dict[str, float]:
    seconds = max(end.time - start.time, 0.5)
    return {
        name: round((total - start.totals[name]) / seconds, 2) for name, total in end.totals.items()
    }

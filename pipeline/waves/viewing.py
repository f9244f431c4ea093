"""The view of a running crawl: plain JSON, which every front end shows."""

from __future__ import annotations

import dataclasses
import itertools
import math
import time
from collections import deque
from operator import itemgetter
from typing import Any

import numpy as np

from pipeline.control.command_queue import CommandQueue
from pipeline.core import urls
from pipeline.core.progress import Progress
from pipeline.core.steering import STEERED
from pipeline.core.tasks import NO_URL
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.task_table import Flag, TaskState
from pipeline.waves.fetching import Fetching
from pipeline.waves.leases import Leases
from pipeline.waves.meter import Meter
from pipeline.waves.rendering import Rendering
from pipeline.waves.worker_pool import WorkerPool

_HOUR, _POINTS, _RATE_SECONDS = 3600, 240, 5
_HOSTS, _IN_FLIGHT = 100, 30
#: Counting by host reads the whole task table, so on a large crawl it is done less often.
_COUNTING_SHARE = 0.01

#: A moment, the totals until then, and how many tasks waited.
_Sample = tuple[float, dict[str, int], int]


class Viewing:
    def __init__(
        self,
        command_queue: CommandQueue,
        meter: Meter,
        frontier: Frontier,
        pool: WorkerPool,
        leases: Leases,
        fetching: Fetching,
        rendering: Rendering,
    ) -> None:
        self._command_queue, self._meter, self._frontier, self._pool = (
            command_queue,
            meter,
            frontier,
            pool,
        )
        self._leases, self._fetching, self._rendering = leases, fetching, rendering
        self._began = time.time()
        self._samples: deque[_Sample] = deque([(self._began, dict(meter.totals), 0)], _HOUR + 1)
        self._next_sample, self._next_count = time.monotonic() + 1, 0.0

    def tick(self, progress: Progress) -> bool:
        """True each second, when there is a new view."""
        if is_due := time.monotonic() >= self._next_sample:
            self._next_sample = time.monotonic() + 0.95  # the driver's tick makes up the rest
            self._samples.append((time.time(), dict(self._meter.totals), progress.waiting))
            self.renew(progress, recount=time.monotonic() >= self._next_count)
        return is_due

    def renew(self, progress: Progress, *, recount: bool = True) -> None:
        meter, admission, samples = self._meter, self._frontier.admission, self._samples
        counts = self._frontier.task_table.counts
        self._command_queue.screenshots = {about["id"]: png for about, png in meter.screenshots}
        self._command_queue.update(
            state=progress.phase,
            seconds=round(time.time() - self._began, 1),
            counts={
                "done": int(counts[TaskState.DONE] + counts[TaskState.SKIPPED]),
                "failed": progress.failed,
                "waiting": progress.waiting,
                "left_out": int(counts[TaskState.REFUSED :].sum() - counts[TaskState.SKIPPED]),
                "to_render": progress.to_render,
            },
            totals=dict(meter.totals),
            rate=_rates(samples[max(0, len(samples) - 1 - _RATE_SECONDS)], samples[-1]),
            rates=self._history(),
            settings={name: getattr(admission.pace, name) for name in STEERED}
            | {"follow": admission.steering.unfollowed_from is None},
            rules=list(map(dataclasses.asdict, admission.steering.rules)),
            steps=[
                {"step": step, "count": int(spent["count"]), "seconds": round(spent["seconds"], 3)}
                for step, spent in meter.steps.items()
            ],
            events=list(meter.events),
            errors=list(meter.errors),
            screenshots=[about for about, _ in meter.screenshots],
            **self._workers(),
            **(self._hosts() if recount else {}),
        )

    def _history(self) -> list[dict[str, float]]:
        samples = list(self._samples)
        ends = samples[:: -math.ceil(len(samples) / _POINTS)][::-1]
        return [
            {"time": round(end[0], 1), "waiting": end[2], **_rates(start, end)}
            for start, end in itertools.pairwise(ends)
        ]

    def _workers(self) -> dict[str, Any]:
        workers, tasks = [], []
        for session in self._pool.sessions:
            report, renders = self._fetching.latest.get(session), self._rendering.in_flight(session)
            workers.append(
                {
                    "address": session.address,
                    "sites": self._leases.sites[session],
                    "tasks": self._fetching.held_by(session),
                    "requests": report.in_flight if report else 0,
                    "renders": len(renders),
                    "has_browser": session.has_browser,
                }
            )
            tasks += [
                {"step": step, "url": url, "seconds": round(age, 2), "worker": session.address}
                for step, own in (("fetch", report.oldest if report else ()), ("render", renders))
                for url, age in own
            ]
        return {
            "workers": workers,
            "requests": sum(worker["requests"] for worker in workers),
            "in_flight": sorted(tasks, key=itemgetter("seconds"), reverse=True)[:_IN_FLIGHT],
        }

    def _hosts(self) -> dict[str, Any]:
        """The hosts that control has touched, then those with most waiting, done and left out."""
        began, task_table, admission = (
            time.thread_time(),
            self._frontier.task_table,
            self._frontier.admission,
        )
        queues, steering, known = admission.queues, admission.steering, slice(len(task_table))
        kinds = np.full(len(TaskState), 2, np.uint8)
        kinds[[TaskState.WAITING, TaskState.RUNNING]] = 0
        kinds[[TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED]] = 1
        counts = np.zeros((len(queues.all), 3), np.int64)
        codes = task_table.origin[known] * np.uint32(3) + kinds[task_table.state[known]]
        np.add.at(counts.ravel(), codes[task_table.flags[known] & Flag.INTERNAL == 0], 1)
        busiest = (queues.all[n].origin for n in np.lexsort(-counts.T[::-1])[:_HOSTS])
        names = [*steering.access, *steering.delays][:_HOSTS]
        names += [urls.host_of(origin) for origin in busiest if f"{origin}/" != NO_URL]
        hosts = []
        for host in dict.fromkeys(names):
            origins = list(filter(queues.get, (f"http://{host}", f"https://{host}")))
            numbers = list(map(queues.number, origins))
            waiting, done, left_out = counts[numbers].sum(axis=0).tolist()
            hosts.append(
                {
                    "host": host,
                    "state": self._state_of(host, origins),
                    "waiting": waiting,
                    "done": done,
                    "left_out": left_out,
                    "mean_seconds": self._meter.mean_seconds(numbers),
                    "delay": max(admission.pace.delay_of(host), self._leases.gaps.get(host, 0)),
                    "own_delay": steering.delays.get(host),
                    "access": steering.access.get(host),
                }
            )
        self._next_count = time.monotonic() + (time.thread_time() - began) / _COUNTING_SHARE
        return {"hosts": hosts, "host_count": int(np.count_nonzero(counts[:, :2].sum(axis=1)))}

    def _state_of(self, host: str, origins: list[str]) -> str:
        admission = self._frontier.admission
        if admission.steering.access.get(host) == "disabled":
            return "disabled"
        if any(origin in self._frontier.given_up for origin in origins):
            return "given up"
        if seconds := self._leases.pause_left(host):
            return f"waits {math.ceil(seconds):,} s"
        return "in scope" if admission.scope.has_origin(f"http://{host}") else "out of scope"


def _rates(start: _Sample, end: _Sample) -> dict[str, float]:
    seconds = max(end[0] - start[0], 0.5)
    return {name: round((total - start[1][name]) / seconds, 2) for name, total in end[1].items()}

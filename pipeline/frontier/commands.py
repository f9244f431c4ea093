"""What the commands of control do to the queues.

A job that is out at that moment is judged when it comes back.
"""

from __future__ import annotations

import enum

import numpy as np

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.messages import Ids
from pipeline.core.steering import Steering
from pipeline.core.tasks import Task
from pipeline.frontier.admission import Admission
from pipeline.frontier.ids import as_ids
from pipeline.frontier.scheduler import Scheduler
from pipeline.frontier.states import ENDED, PENDING, TaskState

_STEP = 200_000  # tasks whose URLs are in memory at once
_OPEN_TO_REVIEW = (
    TaskState.WAITING,
    TaskState.OUT_OF_SCOPE,
    TaskState.EXCLUDED,
    TaskState.DENIED,
    TaskState.UNFOLLOWED,
    TaskState.HELD,
    TaskState.TOO_DEEP,
    TaskState.TOO_MANY_HOPS,
)


class Added(enum.Enum):
    """What has become of a URL that control has added."""

    QUEUED = enum.auto()
    FETCHED_BEFORE = enum.auto()
    HOST_GIVEN_UP = enum.auto()
    PAST_PAGE_LIMIT = enum.auto()


def steer(admission: Admission, scheduler: Scheduler, steering: Steering) -> tuple[int, int]:
    table = admission.table
    admits_the_same = steering.admits_as(admission.steering)
    admission.adopt(steering)
    if admits_the_same:
        return 0, 0
    scheduler.reviews_returns = True
    ids = table.in_state(*_OPEN_TO_REVIEW)
    ids = ids[(table.state[ids] != TaskState.OUT_OF_SCOPE) | admission.has_origin_in_scope(ids)]
    was_waiting = table.state[ids] == TaskState.WAITING
    for start in range(0, len(ids), _STEP):
        admission.review(ids[start : start + _STEP])
    is_waiting = table.state[ids] == TaskState.WAITING
    left = ids[was_waiting & ~is_waiting]
    joined = ids[is_waiting & ~was_waiting]
    scheduler.dequeue(left)
    admission.enqueue(joined)
    scheduler.cancel_backoff(lambda task_id: bool(steering.denial(table.url(task_id))))
    return len(joined) + admission.queue_samples(), len(left)


def add(admission: Admission, scheduler: Scheduler, url: str, *, force: bool) -> Added:
    task_id = admission.find(url)
    state = None if task_id is None else admission.table.state[task_id]
    if state in ENDED and not force:
        return Added.FETCHED_BEFORE
    becomes_seed = state not in (*ENDED, *PENDING)
    if becomes_seed:
        admission.seed([Task(url)])
        admission.added_hosts.add(urls.host_of(url))
        task_id = admission.find(url)
    assert task_id is not None
    ids = as_ids([task_id])
    if state in ENDED:
        admission.history.note(ids, Event.REOPENED)
    admission.history.note(ids, Event.ADDED, [url], np.array([becomes_seed], np.uint64))
    admission.urgent.add(task_id)
    scheduler.purged_while_out.discard(task_id)
    if state == TaskState.RUNNING:
        scheduler.cancel_backoff(lambda each: each == task_id)
        return Added.QUEUED
    scheduler.dequeue(ids)
    admission.table.move(ids, TaskState.WAITING)
    if urls.origin_of(url) in scheduler.given_up:
        return Added.HOST_GIVEN_UP
    return Added.QUEUED if scheduler.move_to_front(task_id) else Added.PAST_PAGE_LIMIT


def purge_host(admission: Admission, scheduler: Scheduler, host: str) -> tuple[int, int]:
    waiting = _tasks_of(admission, host, TaskState.WAITING)
    out = _tasks_of(admission, host, TaskState.RUNNING)
    scheduler.reviews_returns = True
    scheduler.purged_while_out.update(out.tolist())
    scheduler.purge(waiting)
    scheduler.cancel_backoff(lambda task_id: task_id in scheduler.purged_while_out)
    return len(waiting), len(out)


def restore_host(admission: Admission, scheduler: Scheduler, host: str) -> int:
    out = _tasks_of(admission, host, TaskState.RUNNING)
    scheduler.purged_while_out.difference_update(out.tolist())
    purged = _tasks_of(admission, host, TaskState.PURGED)
    admission.history.note(purged, Event.RESTORED)
    _judge_and_queue(admission, purged)
    return len(purged)


def retry(admission: Admission, scheduler: Scheduler, ids: Ids) -> None:
    for origin in set(map(urls.origin_of, admission.table.urls(ids))):
        scheduler.reopen_origin(origin)
    scheduler.retry_ended(np.setdiff1d(ids, as_ids(scheduler.for_render)))


def retry_host(admission: Admission, scheduler: Scheduler, host: str) -> None:
    origins = admission.queues.origins_of(host)
    was_given_up = any(origin in scheduler.given_up for origin in origins)
    for origin in origins:
        scheduler.reopen_origin(origin)
    if was_given_up:
        scheduler.retry_ended(_tasks_of(admission, host, TaskState.FAILED))
    _judge_and_queue(admission, _tasks_of(admission, host, TaskState.REFUSED))


def _judge_and_queue(admission: Admission, ids: Ids) -> None:
    admission.review(ids)
    admission.enqueue(ids[admission.table.state[ids] == TaskState.WAITING])
    admission.queue_samples()


def _tasks_of(admission: Admission, host: str, state: TaskState) -> Ids:
    numbers = admission.queues.numbers(admission.queues.origins_of(host))
    ids = admission.table.in_state(state)
    return ids[np.isin(admission.table.origin[ids], numbers)]

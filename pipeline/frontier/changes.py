"""What control does to a frontier. Jobs that are out are judged when they come back."""

from __future__ import annotations

import numpy as np

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.messages import Ids
from pipeline.core.steering import Steering
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.task_table import TaskState

_STEP = 200_000  # tasks whose URLs are in memory at once
_OPEN_TO_REVIEW = (
    TaskState.WAITING,
    TaskState.OUT_OF_SCOPE,
    TaskState.EXCLUDED,
    TaskState.DENIED,
    TaskState.UNFOLLOWED,
)
_ENDED = (TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED)


def steer(frontier: Frontier, steering: Steering) -> tuple[int, int]:
    """Returns how many tasks have joined the queues, and how many have left them."""
    admission, task_table = frontier.admission, frontier.task_table
    is_alike = steering.admits_as(admission.steering)
    admission.adopt(steering)
    if is_alike:
        return 0, 0
    frontier.may_be_outdated = True
    ids = task_table.in_state(*_OPEN_TO_REVIEW)
    ids = ids[(task_table.state[ids] != TaskState.OUT_OF_SCOPE) | admission.is_in_scope(ids)]
    waited = task_table.state[ids] == TaskState.WAITING
    for at in range(0, len(ids), _STEP):
        admission.review(ids[at : at + _STEP])
    waits = task_table.state[ids] == TaskState.WAITING
    frontier.dequeue(left := ids[waited & ~waits])
    admission.enqueue(joined := ids[waits & ~waited])
    frontier.cancel_backoff(lambda task: bool(steering.denial(task_table.urls(as_ids([task]))[0])))
    return len(joined), len(left)


def add(frontier: Frontier, url: str, *, force: bool) -> str:
    """Put a URL at the front. One that the crawl would not reach becomes a seed.

    Returns "queued", "known" if it has been fetched, "given up" if its host is, or "beyond" if
    --max-pages holds it back.
    """
    admission, task_table = frontier.admission, frontier.task_table
    task = admission.find(url)
    state = None if task is None else task_table.state[task]
    if state in _ENDED and not force:
        return "known"
    if is_new := state not in (*_ENDED, TaskState.WAITING, TaskState.RUNNING):
        admission.seed([Task(url)])
        admission.added_hosts.add(urls.host_of(url))
        task = admission.find(url)
    assert task is not None
    ids = as_ids([task])
    if state in _ENDED:
        admission.history.note(ids, Event.REOPENED)
    admission.history.note(ids, Event.ADDED, [url], np.array([is_new], np.uint64))
    admission.urgent.add(task)
    frontier.doomed.discard(task)
    if state == TaskState.RUNNING:
        frontier.cancel_backoff(task.__eq__)
        return "queued"
    frontier.dequeue(ids)
    task_table.move(ids, TaskState.WAITING)
    if urls.origin_of(url) in frontier.given_up:
        return "given up"
    return "queued" if frontier.move_to_front(task) else "beyond"


def purge(frontier: Frontier, host: str) -> tuple[int, int]:
    """Returns how many tasks were waiting, and how many were out."""
    frontier.may_be_outdated = True
    frontier.doomed.update(out := _of_host(frontier, host, TaskState.RUNNING).tolist())
    frontier.purge(ids := _of_host(frontier, host, TaskState.WAITING))
    frontier.cancel_backoff(frontier.doomed.__contains__)
    return len(ids), len(out)


def try_again(frontier: Frontier, host: str) -> None:
    """Give a host that was given up, or refused for its address, another chance.

    The pages that failed before it was given up are tried again too.
    """
    was_given_up = any(origin in frontier.given_up for origin in _origins(frontier, host))
    for origin in _origins(frontier, host):
        frontier.reopen_origin(origin)
    if was_given_up:
        frontier.retry_ended(_of_host(frontier, host, TaskState.FAILED))
    frontier.admission.review(ids := _of_host(frontier, host, TaskState.REFUSED))
    frontier.admission.enqueue(ids[frontier.task_table.state[ids] == TaskState.WAITING])


def is_known(frontier: Frontier, host: str) -> bool:
    return bool(_origins(frontier, host))


def _origins(frontier: Frontier, host: str) -> list[str]:
    return list(filter(frontier.admission.queues.get, (f"http://{host}", f"https://{host}")))


def _of_host(frontier: Frontier, host: str, state: TaskState) -> Ids:
    numbers = list(map(frontier.admission.queues.number, _origins(frontier, host)))
    ids = frontier.task_table.in_state(state)
    return ids[np.isin(frontier.task_table.origin[ids], numbers)]

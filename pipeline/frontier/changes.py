"""What control does to a frontier. Jobs that are out are judged when they come back."""

from __future__ import annotations

import numpy as np

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.messages import Ids
from pipeline.core.steering import Steering
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.task_table import State

_STEP = 200_000  # tasks whose URLs are in memory at once
_OPEN_TO_REVIEW = (
    State.WAITING,
    State.OUT_OF_SCOPE,
    State.EXCLUDED,
    State.DENIED,
    State.UNFOLLOWED,
)
_ENDED = (State.DONE, State.FAILED, State.SKIPPED)


def steer(frontier: Frontier, steering: Steering) -> tuple[int, int]:
    """Returns how many tasks have joined the queues, and how many have left them."""
    catalog, ledger = frontier.catalog, frontier.ledger
    is_alike = steering.admits_as(catalog.steering)
    catalog.adopt(steering)
    if is_alike:
        return 0, 0
    frontier.may_be_outdated = True
    ids = ledger.in_state(*_OPEN_TO_REVIEW)
    ids = ids[(ledger.state[ids] != State.OUT_OF_SCOPE) | catalog.is_in_scope(ids)]
    waited = ledger.state[ids] == State.WAITING
    for at in range(0, len(ids), _STEP):
        catalog.review(ids[at : at + _STEP])
    waits = ledger.state[ids] == State.WAITING
    frontier.dequeue(left := ids[waited & ~waits])
    catalog.enqueue(joined := ids[waits & ~waited])
    frontier.hasten(lambda task: bool(steering.denial(ledger.urls(as_ids([task]))[0])))
    return len(joined), len(left)


def add(frontier: Frontier, url: str, *, force: bool) -> str:
    """Put a URL at the front. One that the crawl would not reach becomes a seed.

    Returns "queued", "known" if it has been fetched, "given up" if its host is, or "beyond" if
    --max-pages holds it back.
    """
    catalog, ledger = frontier.catalog, frontier.ledger
    task = catalog.find(url)
    state = None if task is None else ledger.state[task]
    if state in _ENDED and not force:
        return "known"
    if is_new := state not in (*_ENDED, State.WAITING, State.RUNNING):
        catalog.seed([Task(url)])
        catalog.added_hosts.add(urls.host_of(url))
        task = catalog.find(url)
    assert task is not None
    ids = as_ids([task])
    if state in _ENDED:
        catalog.history.note(ids, Event.REOPENED)
    catalog.history.note(ids, Event.ADDED, [url], np.array([is_new], np.uint64))
    catalog.urgent.add(task)
    frontier.doomed.discard(task)
    if state == State.RUNNING:
        frontier.hasten(task.__eq__)
        return "queued"
    frontier.dequeue(ids)
    ledger.move(ids, State.WAITING)
    if urls.origin_of(url) in frontier.given_up:
        return "given up"
    return "queued" if frontier.hurry(task) else "beyond"


def purge(frontier: Frontier, host: str) -> tuple[int, int]:
    """Returns how many tasks were waiting, and how many were out."""
    frontier.may_be_outdated = True
    frontier.doomed.update(out := _of_host(frontier, host, State.RUNNING).tolist())
    frontier.purge(ids := _of_host(frontier, host, State.WAITING))
    frontier.hasten(frontier.doomed.__contains__)
    return len(ids), len(out)


def try_again(frontier: Frontier, host: str) -> None:
    """Give a host that was given up, or refused for its address, another chance.

    The pages that failed before it was given up are tried again too.
    """
    was_given_up = any(origin in frontier.given_up for origin in _origins(frontier, host))
    for origin in _origins(frontier, host):
        frontier.reopen_origin(origin)
    if was_given_up:
        frontier.retry_ended(_of_host(frontier, host, State.FAILED))
    frontier.catalog.review(ids := _of_host(frontier, host, State.REFUSED))
    frontier.catalog.enqueue(ids[frontier.ledger.state[ids] == State.WAITING])


def is_known(frontier: Frontier, host: str) -> bool:
    return bool(_origins(frontier, host))


def _origins(frontier: Frontier, host: str) -> list[str]:
    return list(filter(frontier.catalog.queues.get, (f"http://{host}", f"https://{host}")))


def _of_host(frontier: Frontier, host: str, state: State) -> Ids:
    numbers = list(map(frontier.catalog.queues.number, _origins(frontier, host)))
    ids = frontier.ledger.in_state(state)
    return ids[np.isin(frontier.ledger.origin[ids], numbers)]

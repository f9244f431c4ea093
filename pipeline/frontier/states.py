"""The states of a task, and the changes between them that are allowed."""

from __future__ import annotations

import enum

import numpy as np
import numpy.typing as npt


class TaskState(enum.IntEnum):
    """Where a task stands. The journal counts pages under these names, in lower case."""

    UNPLACED = 0  # passes every rule on its URL; its depth decides next
    WAITING = 1
    RUNNING = 2  # with a worker, or between two attempts
    DONE = 3
    FAILED = 4
    REFUSED = 5  # by robots.txt or for its address
    OUT_OF_SCOPE = 6
    EXCLUDED = 7
    TOO_LONG = 8
    REPEATS = 9
    TOO_DEEP = 10
    TOO_MANY_HOPS = 11
    SKIPPED = 12  # by its handler
    DENIED = 13  # by control: a rule, or a disabled host
    UNFOLLOWED = 14  # met while control had link following off
    PURGED = 15
    LOGS_OUT = 16
    HELD = 17  # as a suspect of a trap


#: A page in one of these states has a row in `pages`.
ENDED = (TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED)
PENDING = (TaskState.WAITING, TaskState.RUNNING)
LEFT_OUT = tuple(
    state for state in TaskState if state not in (TaskState.UNPLACED, *PENDING, *ENDED)
)

#: The verdicts of the rules on URLs, in url_rules.py.
AFTER_URL_RULES = (
    TaskState.UNPLACED,
    TaskState.OUT_OF_SCOPE,
    TaskState.EXCLUDED,
    TaskState.TOO_LONG,
    TaskState.REPEATS,
    TaskState.LOGS_OUT,
)
#: The verdicts that are given once the path to a task is known.
_AFTER_PATH_RULES = (
    TaskState.WAITING,
    TaskState.TOO_DEEP,
    TaskState.TOO_MANY_HOPS,
    TaskState.UNFOLLOWED,
    TaskState.DENIED,
    TaskState.HELD,
)

#: The states that may follow each. Any task may become WAITING, since control can add it.
TRANSITIONS: dict[TaskState, tuple[TaskState, ...]] = {
    TaskState.UNPLACED: (*AFTER_URL_RULES, *_AFTER_PATH_RULES),
    TaskState.WAITING: (TaskState.RUNNING, TaskState.PURGED, *AFTER_URL_RULES),
    TaskState.RUNNING: (*ENDED, TaskState.REFUSED),
    # A handler may run again on a stored page, even while the page is being fetched again.
    **dict.fromkeys(ENDED, (*ENDED, TaskState.REFUSED)),
    # A wider scope, or a command of control, has these judged again.
    TaskState.REFUSED: AFTER_URL_RULES,
    TaskState.OUT_OF_SCOPE: AFTER_URL_RULES,
    TaskState.EXCLUDED: AFTER_URL_RULES,
    TaskState.LOGS_OUT: AFTER_URL_RULES,
    TaskState.DENIED: AFTER_URL_RULES,
    TaskState.PURGED: AFTER_URL_RULES,
    TaskState.UNFOLLOWED: (*AFTER_URL_RULES, *_AFTER_PATH_RULES),
    TaskState.HELD: (*AFTER_URL_RULES, *_AFTER_PATH_RULES),
    # For these, a shorter path does so too.
    TaskState.TOO_DEEP: (*AFTER_URL_RULES, *_AFTER_PATH_RULES),
    TaskState.TOO_MANY_HOPS: (*AFTER_URL_RULES, *_AFTER_PATH_RULES),
    TaskState.TOO_LONG: (),
    TaskState.REPEATS: (),
}
_IS_ALLOWED = np.array(
    [[new in (old, TaskState.WAITING, *TRANSITIONS[old]) for new in TaskState] for old in TaskState]
)


def are_allowed(old: npt.NDArray[np.uint8], new: npt.NDArray[np.uint8]) -> npt.NDArray[np.bool_]:
    """Say for each pair of states whether the second may follow the first."""
    return np.asarray(_IS_ALLOWED[old, new])

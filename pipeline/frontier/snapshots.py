"""Copy out of a frontier what takes longest to replay, and put it back.

That is the tasks, their edges and paths, and the verdicts of the rules on URLs. Only the verdicts
depend on settings, so a snapshot has a digest of those that shape them. What has happened to each
task is always read from the events.
"""

from __future__ import annotations

import numpy as np

from pipeline.core.snapshots import Arrays, Coverage, Snapshot
from pipeline.frontier.admission import Admission
from pipeline.frontier.cycles import Cycles
from pipeline.frontier.states import AFTER_URL_RULES, TaskState
from pipeline.frontier.task_table import Flag

#: A frontier is worth a snapshot once so many rows of its history would have to be replayed.
_MIN_ROWS = 200_000
#: Each is a whole copy, so another is made only after this share of further rows.
_SHARE_DURING_A_RUN = 0.25
_SHARE_AT_ITS_END = 0.02
_VERDICT_OF_STATE = np.array(
    [state if state in AFTER_URL_RULES else TaskState.UNPLACED for state in TaskState], np.uint8
)
_LASTING_FLAGS = Flag.INTERNAL | Flag.HAS_OPTIONS | Flag.UNSCOPED


def is_due(admission: Admission, *, is_ending: bool) -> bool:
    history = admission.history
    rows = len(admission.table) + history.event_count
    share = _SHARE_AT_ITS_END if is_ending else _SHARE_DURING_A_RUN
    return rows - history.rows_in_snapshot >= max(_MIN_ROWS, share * rows)


def take(admission: Admission, cycles: Cycles) -> Snapshot:
    """Return a snapshot of a frontier whose history has just been drained."""
    table, history = admission.table, admission.history
    arrays = table.copy_arrays()
    arrays["state"] = _VERDICT_OF_STATE[arrays["state"]]
    arrays["flags"] &= _LASTING_FLAGS
    origins = "\n".join(queue.origin for queue in admission.queues.all)
    arrays["origins"] = np.frombuffer(origins.encode(), np.uint8)
    arrays["redirects"] = np.array(list(cycles.redirects().items()), np.uint32).ravel()
    coverage = Coverage(
        admission.rules_digest(),
        len(table),
        int(arrays["fingerprints"][-1]),
        history.event_count,
        history.events_digest(),
    )
    history.rows_in_snapshot = len(table) + history.event_count
    spill_file = table.spill_file
    return Snapshot(coverage, arrays, spill_file.put(b""), spill_file.get)


def restore(admission: Admission, cycles: Cycles, coverage: Coverage, arrays: Arrays) -> None:
    """Fill an empty frontier, which knows its starts."""
    admission.table.restore_arrays(arrays)
    admission.queues.numbers(arrays["origins"].tobytes().decode().split("\n"))
    admission.survey_origins()
    for source, target in arrays["redirects"].reshape(-1, 2).tolist():
        cycles.restore(source, target)
    admission.history.rows_in_snapshot = coverage.task_count + coverage.event_count

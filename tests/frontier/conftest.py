import numpy as np
import pytest

from pipeline.core.messages import Edge, Extracted, Found
from pipeline.core.settings import Settings
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.store.spill_file import DiskSpillFile


@pytest.fixture
def linked():
    """Makes a frontier whose seed, http://a.test/, has been fetched and links to these URLs."""
    files = []

    def make(links, **settings):
        files.append(DiskSpillFile())
        frontier = Frontier(Settings(**settings), files[-1], lambda: 0.0)
        frontier.seed([Task("http://a.test/")])
        ids = as_ids(job.id for job in frontier.take(1))
        frontier.note_fetched(ids.tolist())
        found = Found.of([(Edge.LINK, links)])
        failed, groups = np.zeros(1, np.bool_), np.zeros(1, np.uint64)
        frontier.finish(Extracted(ids, failed, groups, found, [], {}, [], []))
        return frontier

    yield make
    for file in files:
        file.close()

"""A full cache keeps what the crawl is about to use."""

import contextlib
import os

from pipeline import Task
from pipeline.core.messages import Job, Response
from pipeline.core.settings import Settings
from pipeline.store.cache import Cache


def test_a_response_stays_until_each_task_that_was_promised_it_has_it(tmp_path):
    def keep(*names):
        jobs = (Job(0, f"http://a.test/{name}", f"http://a.test/{name}") for name in names)
        cache.keep(Response(job, 200, body=os.urandom(60_000), started_at=1) for job in jobs)

    url, settings = "http://a.test/first", Settings(cache_size=100_000, prefer_cache=True)
    with contextlib.closing(Cache(str(tmp_path), settings)) as cache:
        keep("first")
        assert cache.has(Task(url, key="one")) and cache.has(Task(url, key="two"))
        for _ in range(2):
            keep("a", "b")
            assert len(cache.response(Job(0, url, url)).body) == 60_000
        keep("a", "b")
        assert not cache.has(Task(url))

import contextlib

import pytest

import pipeline


@pytest.fixture
def begin(client, host, out):
    """`pipeline.start` on `host`, or the given seeds."""
    started = []

    def start(*seeds, **settings):
        quick = {"out": out, "delay": 0, "render": "none", "draw": False} | settings
        started.append(pipeline.start(seeds or host.url + "/", client=client, **quick))
        return started[-1]

    yield start
    for running in started:
        with contextlib.suppress(pipeline.WavecrawlError):
            running.stop()

"""Fixtures for the tests of handlers."""

import pytest

import pipeline
from tests.support.web import page


@pytest.fixture
def handlers():
    return pipeline.Handlers()


@pytest.fixture
def given(handlers):
    """Makes these tasks the ones that the front page yields. "note" records what it gets."""

    def register(*tasks):
        handlers.on("default")(lambda page: tasks)
        return handlers

    @handlers.on("note")
    def note(page):
        facts = {"url": page.url, "status": page.status, "text": page.text}
        yield pipeline.Record("notes", facts | {"data": page.task.data})

    return register


@pytest.fixture(autouse=True)
def front(host):
    host.routes["/"] = page()

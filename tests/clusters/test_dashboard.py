"""The dashboard works with this release of Dask, and no change in it can fail a crawl."""

import logging
import re
import sys

import pytest
import requests
from distributed import Client, LocalCluster

import pipeline
from pipeline.clusters import dashboard, metrics
from pipeline.control.command_queue import CommandQueue
from tests.support.web import fan


@pytest.fixture
def own():
    """A client of a scheduler in this process, started as a crawl starts its own."""
    options = dashboard.scheduler_options("127.0.0.1:0")
    with (
        LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address=options["dashboard_address"],
            scheduler_kwargs=options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def get(status_url, path):
    return requests.get(status_url.removesuffix("status") + path, timeout=100)


def break_module(monkeypatch, name):
    """Make a module fail to import, as if a new release had removed it."""
    monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "pipeline.clusters.tab", raising=False)
    monkeypatch.delattr(pipeline.clusters, "tab", raising=False)


def test_the_dashboard_the_tab_and_the_counters_are_served(own, caplog):
    url = dashboard.offer(own.cluster, "127.0.0.1:0")
    with metrics.mounted(own, lambda: CommandQueue("folder").view):
        own.log_event(metrics.TOPIC, metrics.sample_of(CommandQueue("folder").view))
        assert re.search(r'href="/?crawl"', get(url, "status").text)
        assert get(url, "crawl").ok
        assert 'wavecrawl_pages_total{crawl="folder"} 0' in get(url, "metrics").text
    assert get(url, "crawl").status_code == 404
    assert "going on without" not in caplog.text


def test_a_dashboard_that_does_not_load_leaves_the_scheduler_serving(own, monkeypatch, caplog):
    break_module(monkeypatch, "distributed.dashboard.scheduler")
    url = dashboard.offer(own.cluster, "127.0.0.1:0")
    assert get(url, "status").status_code == 404
    assert get(url, "health").ok
    assert "going on without the dashboard (" in caplog.text


def test_a_tab_that_does_not_load_leaves_the_dashboard(own, monkeypatch, caplog):
    import distributed.dashboard.scheduler  # noqa: F401 - it needs the module that is broken next

    break_module(monkeypatch, "distributed.dashboard.core")
    url = dashboard.offer(own.cluster, "127.0.0.1:0")
    assert get(url, "status").ok
    assert get(url, "crawl").status_code == 404
    assert "going on without the dashboard's Crawl tab" in caplog.text


def test_a_scheduler_with_another_web_server_has_no_dashboard_link(own, monkeypatch):
    monkeypatch.delattr(own.cluster.scheduler, "http_application")
    assert dashboard.offer(own.cluster, "127.0.0.1:0") is None


def test_a_crawl_finishes_whatever_has_changed(client, crawl, host, monkeypatch, caplog):
    host.routes = fan(2)
    caplog.set_level(logging.WARNING)  # the shared cluster has raised the level of its handler
    break_module(monkeypatch, "prometheus_client")
    monkeypatch.setattr(metrics, "_register_collector", metrics._register_collector.__wrapped__)
    monkeypatch.delattr(client.cluster.scheduler, "http_application")
    monkeypatch.delattr(Client, "dashboard_link")
    assert len(crawl().good()) == 3
    for part in ("the dashboard (", "the dashboard's Crawl tab", "the Prometheus counters"):
        assert f"going on without {part}" in caplog.text

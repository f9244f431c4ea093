import subprocess
import sys

import pytest

import pipeline
from tests.support.web import fan, page, tangle


def test_tables_can_be_queried_throughout_a_crawl(begin, host, tmp_path):
    host.routes = tangle(400, 0.01)
    running, counts = begin(out=tmp_path / "odd [name]*"), [0]
    while not running.view()["ended"]:
        [[rows, urls]] = running.sql("select count(*), count(distinct url) from pages").values
        assert rows == urls >= counts[-1]
        counts.append(rows)
        assert running.sql("select count(*) from links union all select count(*) from bodies").size
    assert len(set(counts)) > 2
    joined = "select count(*) from links join pages on target = url where status = ?"
    assert running.wait().sql(joined, [302]).iloc[0, 0] > 40
    with pytest.raises(pipeline.InputError, match=r"the query fails.*nothing"):
        running.sql("select nothing from pages")


def test_records_are_queried_before_and_after_the_end(begin, host):
    host.routes, handlers = {"/": page(title="One")}, pipeline.Handlers()
    handlers.on("default")(lambda page: pipeline.Record("my-titles", {"title": page.title}))
    running, query = begin(handlers=handlers, serve=True), 'from records."my-titles"'
    while not len(running.sql("from pages")):
        pass
    running.pause()
    assert running.sql(query).title.tolist() == running.stop().sql(query).title.tolist() == ["One"]


def test_start_raises_what_keeps_it_from_starting(begin, tmp_path):
    begin(serve=True)
    with pytest.raises(pipeline.WavecrawlError, match="is in use"):
        begin()
    with pytest.raises(pipeline.InputError, match="delay must be"):
        begin(delay=-1)
    with pytest.raises(TimeoutError):
        begin(serve=True, out=tmp_path / "other").wait(0.1)


def test_a_program_may_end_before_its_crawl(host, out, crawl):
    host.routes = fan(30)
    program = f"""
import pipeline, time
running = pipeline.start({host.url!r}, out={str(out)!r}, render="none", dashboard="off", workers=1)
while not running.status()["done"]:
    time.sleep(0.1)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=100
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert len(crawl().good()) == 31

import os
import subprocess
import sys

from pipeline import graph
from pipeline.results.crawl import Crawl
from pipeline.store.disk import Disk
from pipeline.store.store import Commit, Store


def test_a_crawl_that_has_only_just_begun(tmp_path):
    store = Store(Disk(tmp_path))
    store.begin()
    try:
        store.commit(Commit())
        assert len(graph.to_networkx(Crawl(tmp_path))) == 0
        assert all(map(os.path.getsize, graph.draw(Crawl(tmp_path))))
    finally:
        store.close()


def test_drawing_imports_no_heavy_library():
    code = "import sys, pipeline.graph, pipeline.results.drawing.output; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dask", "networkx", "pandas"} & set(loaded)

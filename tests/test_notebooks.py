from pathlib import Path

import nbclient
import nbformat

from tests.support.runs import Stored

ROOT = Path(__file__).parents[1]


def test_the_first_crawl_runs_and_shows_its_picture(tmp_path):
    for name in ("notebooks", "data"):
        (tmp_path / name).mkdir()
    (tmp_path / "data" / "demo").symlink_to(ROOT / "data" / "demo")
    notebook = nbformat.read(ROOT / "notebooks" / "first-crawl.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path / "notebooks", timeout=200)
    assert "image/png" in notebook.cells[-1].outputs[0].data
    links = Stored(tmp_path / "data" / "crawls" / "notebook").links()
    assert {row["found_in"] for row in links.values()} == {"html", "dom"}

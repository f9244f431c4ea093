"""The example in the manual, as it stands there."""

import random
import re
import time
from pathlib import Path

import pytest

from tests.support.runs import Stored, wait_for_more
from tests.support.web import reply, slow

ROOT = Path(__file__).parents[3]
KINDS = {".html": "text/html", ".css": "text/css", ".json": "application/json"}


@pytest.mark.long
def test_it_gives_the_same_records_and_files_after_kill_9(crawl, start, host, stored, tmp_path):
    site = ROOT / "data" / "demo"
    for path in site.rglob("*.*"):
        name = f"/{path.relative_to(site)}".removesuffix("index.html")
        host.routes[name] = slow(0.15, reply(path.read_bytes(), kind=KINDS.get(path.suffix, "a/b")))
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/handlers.md").read_text(), re.DOTALL)[1]
    (file := tmp_path / "isle.py").write_text(code)
    whole = crawl(handlers=file, out=tmp_path / "whole", strict=True)
    sections = {row["name"]: row["articles"] for row in whole.records("sections")}
    assert sections["Night sky"] == ["The Anchor", "The Crown", "The Kite", "The Whale"]
    assert (len(sections), len(whole.records("articles")), len(whole.media())) == (5, 21, 8)
    assert whole.media()["Lighthouses/gull-rock.wav"] == (site / "media/gull-rock.wav").read_bytes()

    rng = random.Random(0)
    for _ in range(2):
        run = start("--handlers", file, "--per-host", 1)
        wait_for_more(stored)
        time.sleep(rng.random())
        run.kill()
    assert start("--handlers", file).wait() == 0

    def content(each: Stored):
        return each.records("sections"), each.records("articles"), each.media(), each.content()

    assert content(stored) == content(whole)

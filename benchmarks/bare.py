"""bare.py URLS OUT: the ceiling in Python. One process per core fetches a known list, parses it
and writes Parquet at the end, with no frontier, robots.txt, pacing or commits."""

import io
import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any

import can_ada
import pyarrow as pa
import pyarrow.parquet as pq
import pycurl
from lxml import etree


def work(urls: list[str], part: Path) -> None:
    multi, parser = pycurl.CurlMulti(), etree.HTMLParser()
    idle = [pycurl.Curl() for _ in range(64)]
    busy: dict[pycurl.Curl, tuple[str, io.BytesIO]] = {}
    pages: dict[str, list[str]] = {"url": [], "title": []}
    links: dict[str, list[str]] = {"source": [], "target": []}
    while urls or busy:
        while urls and idle:
            busy[curl := idle.pop()] = url, body = urls.pop(), io.BytesIO()
            curl.setopt(pycurl.URL, url)
            curl.setopt(pycurl.WRITEFUNCTION, body.write)
            multi.add_handle(curl)
        multi.perform()
        if not (finished := multi.info_read()[1]):
            multi.select(0.01)
        for curl in finished:
            multi.remove_handle(curl)
            idle.append(curl)
            url, body = busy.pop(curl)
            root: Any = etree.fromstring(body.getvalue(), parser)
            base = can_ada.parse(url)
            targets = {(base + anchor.get("href")).href for anchor in root.iter("a")}
            pages["url"].append(url)
            pages["title"].append(root.findtext(".//title"))
            links["source"] += [url] * len(targets)
            links["target"] += targets
    for name, table in (("pages", pages), ("links", links)):
        (part.parent / name).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), part.parent / name / part.name)


if __name__ == "__main__":
    every, cores = Path(sys.argv[1]).read_text().split(), os.cpu_count() or 1
    shares = [(every[n::cores], Path(sys.argv[2], f"{n}.parquet")) for n in range(cores)]
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        pool.starmap(work, shares)

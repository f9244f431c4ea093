"""1,000 hosts that answer in 200 ms, with `--delay 1`: politeness allows 1,000 pages/s."""

import asyncio
import multiprocessing
import resource
import socket
from typing import Any

import pyarrow.parquet as pq

from benchmarks.measure import WAVECRAWL, expect, timed
from benchmarks.sites import scratch

HOSTS, PAGES_EACH, LATENCY = 1000, 60, 0.2
_LINKS = "".join(f"<a href=/{n}>page {n}</a>" for n in range(PAGES_EACH))
_PAGE = f"<title>Page</title>{_LINKS}{'<p>Some words of plain prose.</p>' * 700}".encode()
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n"


class _Server(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._write = transport.write

    def data_received(self, data: bytes) -> None:
        body = b"" if data.startswith(b"GET /robots.txt") else _PAGE
        asyncio.get_running_loop().call_later(LATENCY, self._write, _HEAD % len(body) + body)


def _serve(listeners: list[socket.socket]) -> None:
    loop = asyncio.new_event_loop()
    for listener in listeners:
        loop.run_until_complete(loop.create_server(_Server, sock=listener))
    loop.run_forever()


def main() -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    names = (f"127.0.{n // 250 + 1}.{n % 250 + 1}" for n in range(HOSTS))
    listeners = [socket.create_server((name, 0)) for name in names]
    seeds = ["http://{}:{}/0".format(*listener.getsockname()) for listener in listeners]
    server = multiprocessing.get_context("fork").Process(
        target=_serve, args=[listeners], daemon=True
    )
    server.start()
    with scratch() as out:
        seconds = timed([*WAVECRAWL, *seeds, "--delay", "1", "--out", str(out)])
        pages = pq.read_table(out / "pages", filters=[("status", "=", 200)]).to_pandas()
    server.terminate()
    expect("Wavecrawl", len(pages), HOSTS * PAGES_EACH)
    by_host = pages.sort_values("fetched_at").groupby(pages.url.str.split("/").str[2])
    gap = by_host.fetched_at.diff().min().total_seconds()
    print(f"{len(pages) / seconds:,.0f} pages/s; the least gap on any host was {gap:.3f} s")


if __name__ == "__main__":
    main()

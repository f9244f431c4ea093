"""Loopback hosts that answer from a route table, byte for byte, and log what they were asked."""

import contextlib
import itertools
import random
import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass

_addresses = itertools.cycle(f"127.0.2.{n}" for n in range(1, 251))
_SO_TIMESTAMP, _TIMEVAL = 29, struct.Struct("ll")  # Linux's


@dataclass
class Hit:
    """One request. `nth` counts the requests for this path, from 1."""

    path: str
    headers: dict
    nth: int
    start: float
    end: float = float("inf")
    method: str = "GET"
    body: bytes = b""
    peer: str = ""  # the address that it came from


def reply(body=b"", status=200, kind="text/html", *, head=b""):
    """A whole HTTP response. `head` holds further header lines, each ending in CRLF."""
    data = body.encode() if isinstance(body, str) else body
    typed = f"Content-Type: {kind}\r\n" if kind else ""
    rest = f"{typed}Content-Length: {len(data)}\r\nConnection: close\r\n\r\n"
    return f"HTTP/1.1 {status} X\r\n".encode() + head + rest.encode() + data


def anchors(*hrefs):
    return "".join(f'<a href="{href}">link</a>\n' for href in hrefs)


def page(*hrefs, title="Page", extra=""):
    head = f"<!doctype html><meta charset=utf-8><title>{title}</title>"
    return reply(f"{head}{anchors(*hrefs)}{extra}")


def scripted(code, *hrefs):
    """A page whose script may call `add(href)` to make a link."""
    add = "href => document.body.append(Object.assign(document.createElement('a'), {href}))"
    return page(*hrefs, extra=f"<p>text</p><script>const add = {add}; {code}</script>")


def text(body, status=200):
    return reply(body, status, "text/plain")


def redirect(to, status=302, head=b""):
    target = to.encode() if isinstance(to, str) else to
    return reply(status=status, head=b"Location: " + target + b"\r\n" + head)


def sitemap(*urls, tag="url", root="urlset"):
    entries = "".join(f"<{tag}><loc>{url}</loc></{tag}>" for url in urls)
    space = "http://www.sitemaps.org/schemas/sitemap/0.9"
    return f'<?xml version="1.0"?><{root} xmlns="{space}">{entries}</{root}>'.encode()


def slow(seconds, response):
    def route(_):
        time.sleep(seconds)
        return response

    return route


def fan(count, leaf=None):
    """A front page that links to /0, /1 and so on."""
    paths = [f"/{n}" for n in range(count)]
    return {"/": page(*paths)} | dict.fromkeys(paths, leaf or page())


def heavy(count):
    """A front page and pages so large that a worker makes a part of the body and links of each."""
    links = [f"https://elsewhere.test/{'x' * 200}/{n}" for n in range(3000)]
    routes = fan(count)
    for n in range(count):
        routes[f"/{n}"] = page(*links, title=f"Page {n}", extra=f"<p>word {n} </p>" * 120_000)
    return routes


def tangle(count, seconds=0.02):
    """Pages with several ways to each, and some redirects."""
    rng, routes = random.Random(count), {"/": page("/0")}
    for n in range(count):
        targets = [*range(count)[3 * n + 1 : 3 * n + 4], *rng.sample(range(count), 2)]
        hrefs = [f"/{t}" if t % 9 else f"/to/{t}" for t in targets]
        routes[f"/{n}"] = slow(seconds, page(*hrefs, title=f"Page {n}"))
        routes[f"/to/{n}"] = redirect(f"/{n}")
    return routes


def _arrival(connection):
    """When the first byte came, by the kernel's stamp: on a busy machine this thread is late."""
    stamps = connection.recvmsg(1, socket.CMSG_SPACE(_TIMEVAL.size), socket.MSG_PEEK)[1]
    if not stamps:
        return time.monotonic()
    seconds, microseconds = _TIMEVAL.unpack(stamps[0][2])
    return seconds + microseconds / 1e6 + (time.monotonic() - time.time())


class Host:
    """A server on its own loopback address.

    A route is a response, or a function from the Hit to a response or to its chunks.
    """

    def __init__(self, routes=None, *, tls=None, address=None):
        self.routes = routes or {}
        self.fallback = text("not found", 404)
        self.log = []
        self._tls = tls
        self._counts = {}
        self._lock = threading.Lock()
        self._socket = socket.create_server((address or next(_addresses), 0), backlog=256)
        if sys.platform == "linux":
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self.address, self.port = self._socket.getsockname()
        self.url = f"{'https' if tls else 'http'}://{self.address}:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def count(self, path):
        return self._counts.get(path, 0)

    def pages_asked(self):
        """The requests that are not a crawler's or a browser's own housekeeping."""
        housekeeping = ("/robots.txt", "/sitemap.xml", "/favicon.ico")
        return [hit for hit in self.log if hit.path not in housekeeping]

    def most_at_once(self):
        return max(sum(o.start <= hit.start < o.end for o in self.log) for hit in self.log)

    def close(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError):  # the client hung up, as it should on some routes
            arrival = _arrival(connection)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as stream:
                if hit := self._read(stream, arrival):
                    hit.peer = connection.getpeername()[0]
                    route = self.routes.get(hit.path, self.fallback)
                    answer = route(hit) if callable(route) else route
                    hit.end = time.monotonic()
                    for chunk in [answer] if isinstance(answer, bytes) else answer:
                        connection.sendall(chunk)

    def _read(self, stream, arrival):
        lines = [raw.decode("latin-1").strip() for raw in itertools.takewhile(bytes.strip, stream)]
        if not lines or lines[0].count(" ") < 2:
            return None
        path = lines[0].split(" ", 1)[1].rpartition(" ")[0]
        headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines[1:])}
        method, body = lines[0].split()[0], stream.read(int(headers.get("content-length", 0)))
        with self._lock:
            self._counts[path] = nth = self.count(path) + 1
            hit = Hit(path, headers, nth, arrival, method=method, body=body)
            self.log.append(hit)
        return hit

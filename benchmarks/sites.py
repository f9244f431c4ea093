"""Static sites behind nginx on loopback."""

from __future__ import annotations

import contextlib
import getpass
import os
import random
import shutil
import socket
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

#: Debian's python3-doc links here, whichever Python it is of.
MANUAL = Path("/usr/share/doc/python3/html")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        yield Path(folder)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def nginx(
    root: str | Path, addresses: list[str], port: int, tls: Path | None = None
) -> Iterator[None]:
    """With `tls`, a file of key and certificate, it offers HTTP/2 and says what was spoken.

    Where a file has a twin that ends in `.gz`, that is sent to a client which accepts gzip.
    """
    listen = "".join(f"listen {address}:{port}{' ssl http2' * bool(tls)};" for address in addresses)
    if tls:
        listen += f"ssl_certificate {tls}; ssl_certificate_key {tls};"
        listen += "add_header Protocol $server_protocol;"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    with scratch() as folder:
        (folder / "nginx.conf").write_text(
            f"user {getpass.getuser()}; daemon off; pid nginx.pid; error_log stderr crit;"
            "events { worker_connections 4096; }"
            "http { access_log off; sendfile on; gzip_static on; keepalive_requests 100000;"
            + "".join(f"{kind}_temp_path temp;" for kind in kinds)
            + "types { text/html html; text/css css; text/javascript js; image/svg+xml svg; }"
            f"server {{ {listen} root {root}; }} }}"
        )
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        server = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf"])
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection((addresses[0], port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()
            server.wait()


@contextlib.contextmanager
def generated(pages: int, hosts: int = 50) -> Iterator[list[str]]:
    """Every URL of a site whose pages have 25 kB and about 43 links. The first reaches all."""
    rng, port = random.Random(1), free_port()
    addresses = [f"127.0.1.{n + 1}" for n in range(hosts)]
    urls = [f"http://{addresses[n % hosts]}:{port}/p/{n}.html" for n in range(pages)]
    words = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 10))) for _ in range(5000)
    ]
    prose = [
        f"<p>{' '.join(rng.choices(words, k=62))} <em>{words[n]}</em></p>" for n in range(2000)
    ]
    with scratch() as root:
        for address in addresses:
            (root / address / "p").mkdir(parents=True)
        for n in range(pages):
            home = range(n % hosts, pages, hosts)
            targets = [*range(pages)[8 * n + 1 : 8 * n + 9], *home[:20], *rng.choices(home, k=18)]
            targets += rng.choices(range(pages), k=4)
            hrefs = ((f"/p/{t}.html" if t in home else urls[t], t) for t in targets)
            items = "".join(f'<li><a href="{href}">page {t}</a>' for href, t in hrefs)
            (root / addresses[n % hosts] / "p" / f"{n}.html").write_text(
                f"<!doctype html><meta charset=utf-8><title>Page {n}</title><ul>{items}</ul>"
                + "".join(rng.choices(prose, k=50))
            )
        os.sync()  # or the first commits would wait for the site to be written out
        with nginx(f"{root}/$server_addr", addresses, port):
            yield urls


@contextlib.contextmanager
def served(root: Path, addresses: tuple[str, ...] = ("127.0.0.1",)) -> Iterator[list[str]]:
    """The front page of a folder, on each address."""
    if not root.is_dir():
        sys.exit(f"{root} is missing; Debian's python3-doc has it")
    with nginx(root, list(addresses), port := free_port()):
        yield [f"http://{address}:{port}/index.html" for address in addresses]

"""demo.py serve | crawl [flags of `run`]: serve the demo site on loopback, or crawl it.

The notebooks import this, and call `serve`. The port is always the same, since a crawl folder knows
its site by that. Several notebooks can serve on it at once. DEMO_PORT names another.
"""

import functools
import os
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SITE = Path(__file__).resolve().parents[1] / "data" / "demo"
PORT = int(os.environ.get("DEMO_PORT", 8321))


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    allow_reuse_port = True


@functools.cache
def serve() -> str:
    """Serve the site until this process ends. Returns its URL."""
    handler = functools.partial(_Handler, directory=str(SITE))
    try:
        server = _Server(("127.0.0.1", PORT), handler)
    except OSError as error:
        remedy = "end the program that has it, or name another in DEMO_PORT"
        sys.exit(f"The demo site cannot use port {PORT} ({error.strerror}); {remedy}.")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


def main(job: str, *flags: str) -> int:
    print(f"The demo site is at {serve()}", flush=True)
    if job == "serve":
        threading.Event().wait()
    settings = ["--out", "data/crawls/demo", "--restart", "--delay", "0.05", *flags]
    crawl = subprocess.Popen([sys.executable, "-m", "pipeline", "run", serve(), *settings])
    try:
        return crawl.wait()
    except KeyboardInterrupt:  # the crawl has had it too, and needs the site while it drains
        return crawl.wait()


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

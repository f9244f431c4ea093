"""demo.py PREFIX [flags of `run`]: start a local Mesos, and crawl the demo site on it."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def main(prefix: str, *flags: str) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="wavecrawl-mesos-") as work:
        command = [sys.executable, str(HERE / "mesos_local.py"), f"--prefix={prefix}"]
        command += [f"--work-dir={work}", f"--port={port}"]
        command += ["--resources=cpus:2;mem:4096;disk:1024;ports:[31000-31099]"]
        # In a session of its own, so that it outlasts Ctrl-C while the crawl drains.
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as mesos:
            try:
                assert mesos.stdout
                if not (url := mesos.stdout.readline().decode().removeprefix("READY").strip()):
                    return 1
                print(f"A Mesos master is at {url}", flush=True)
                own = ["--mesos", url, "--workers", "2", "--out", "data/crawls/mesos-demo"]
                crawl = subprocess.Popen(
                    [sys.executable, HERE.parent / "demo.py", "crawl", *own, *flags]
                )
                try:
                    return crawl.wait()
                except KeyboardInterrupt:
                    return crawl.wait()
            finally:
                mesos.terminate()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

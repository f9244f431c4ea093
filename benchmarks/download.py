"""One download of 2 GB, whole and then with a kill -9 halfway."""

import filecmp
import os
import subprocess
import time
from pathlib import Path

from benchmarks.measure import UNPACED, WAVECRAWL, megabytes, timed
from benchmarks.sites import scratch, served

SIZE = 2_000_000_000
HANDLERS = """
from pipeline import Handlers, Task
handlers = Handlers()
handlers.on("default")(lambda page: Task("large", save_as="large"))
"""


def arrived(out: Path) -> int:
    return max((path.stat().st_size for path in out.glob(".wavecrawl/partial/*")), default=0)


def main() -> None:
    with scratch() as root, served(root) as [front], scratch() as out:
        (root / "index.html").write_text("<title>Front</title>")
        (root / "site.py").write_text(HANDLERS)
        with open(root / "large", "wb") as file:
            file.writelines(os.urandom(SIZE // 200) for _ in range(200))
        os.sync()
        command = [*WAVECRAWL, front, *UNPACED, f"--handlers={root}/site.py", f"--out={out}"]
        sizes: list[float] = []
        seconds = timed(command, lambda processes: sizes.append(megabytes(processes)))
        assert filecmp.cmp(root / "large", out / "media/large", shallow=False)
        print(f"2 GB in {seconds:.1f} s; peak memory {max(sizes):,.0f} MB")
        with subprocess.Popen([*command, "--restart"]) as victim:
            while victim.poll() is None and arrived(out) < SIZE / 2:
                time.sleep(0.05)
            victim.kill()
        kept, seconds = arrived(out), timed(command)
        filecmp.clear_cache()
        assert filecmp.cmp(root / "large", out / "media/large", shallow=False)
        print(f"killed at {kept / 1e9:.1f} GB, the rest took {seconds:.1f} s")


if __name__ == "__main__":
    main()

"""python -m benchmarks [NAME ...]: run these benchmarks, or all of them, one after another."""

import subprocess
import sys

NAMES = (
    "fetch",
    "one_site",
    "real_pages",
    "extremes",
    "render",
    "adaptive",
    "growth",
    "frontier",
    "hosts",
    "tabs",
    "driver",
    "replicate",
    "download",
    "watched",
    "analysis",
    "text",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark is named {unknown.pop()}; there are {', '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    print(f"== {name}", flush=True)
    if status := subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
        sys.exit(status)

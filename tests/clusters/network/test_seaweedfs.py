"""A crawl folder in SeaweedFS, to which the workers write their large parts themselves."""

import json
import os
import subprocess
import sys
import threading

import requests

from tests.support.runs import COMMAND, QUICK, Stored, wait_until
from tests.support.web import Host, heavy

ENDPOINT = "http://127.0.0.1:8333"
KEYS = {"accessKey": "tester", "secretKey": "hush-hush"}
ENVIRONMENT = os.environ | {
    "AWS_ENDPOINT_URL": ENDPOINT,
    "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
    "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
    "AWS_EC2_METADATA_DISABLED": "true",
}


def is_up():
    try:
        return requests.get(f"{ENDPOINT}/status", timeout=5).ok
    except requests.RequestException:
        return False


def test_a_killed_crawl_with_direct_writes_ends_whole(network, tmp_path):
    def run(*command):
        return network.start("store", command, env=ENVIRONMENT)

    def with_s3(code):
        assert run(sys.executable, "-c", f"import s3fs; s3fs.S3FileSystem().{code}").wait(200) == 0

    network.add("store")
    identity = {"name": "tester", "credentials": [KEYS], "actions": ["Admin", "Read", "Write"]}
    (config := tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"-dir={tmp_path}", "-ip=127.0.0.1", "-s3", f"-s3.config={config}"]
    flags += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-volume.minFreeSpace=10MiB"]
    network.start(
        "store", [os.environ["WEED"], "server", *flags], stderr=subprocess.DEVNULL, cwd=tmp_path
    )
    wait_until(lambda: network.call("store", is_up))
    with_s3("mkdir('crawls')")

    routes, goes_on = heavy(6), threading.Event()
    site = network.call(
        "store", lambda: Host(routes | {"/5": lambda _: goes_on.wait(400) and routes["/5"]})
    )
    command = [*COMMAND, "run", site.url, "--out", "s3://crawls/site", *QUICK, "--no-draw"]
    first = run(*command, "--per-host", 1, "--timeout", 400)
    wait_until(lambda: site.count("/5") or first.poll() is not None)
    assert first.poll() is None
    first.kill()
    first.wait()
    goes_on.set()
    assert run(*command).wait(300) == 0

    with_s3(f"get('crawls/site/', '{tmp_path}/copy/', recursive=True)")
    stored = Stored(tmp_path / "copy", site.url)
    assert stored.good() == stored.content()[3].keys() == routes.keys()
    assert len(stored.links()) == stored.status()["links"] == 6 * 3001
    assert "a worker writes large parts itself" in stored.log()
    assert not list(stored.out.glob(".wavecrawl/staged/*"))

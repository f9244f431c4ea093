"""A run in another process: `control`, the JSON API and the dashboard."""

import json
import re
import time

import pytest
import requests

import pipeline
from tests.support.runs import wait_until, wavecrawl
from tests.support.web import fan, page, text


def address(out):
    wait_until(lambda: (out / "pages").exists())
    base, _, token = wavecrawl("control", out, "page").stdout.strip().partition("/?token=")
    return base, token


@pytest.mark.long
def test_changes_survive_a_kill_and_a_stop_ends_the_pause(start, host, out, stored, tokens):
    host.routes = fan(40)
    run = start("--delay", "0.5")
    base, token = address(out)
    wait_until(lambda: host.count("/0"))
    for words in ("pause", "set Delay=0 per-host=1", "deny /3", f"add {host.url}/extra"):
        assert wavecrawl("control", out, *words.split()).returncode == 0
    assert "rule 1: deny /3" in wavecrawl("control", out, "show").stdout
    [run_file] = [path for path in tokens.iterdir() if base in path.read_text()]
    assert (run_file.stat().st_mode & 0o777, tokens.stat().st_mode & 0o777) == (0o600, 0o700)
    run.kill()
    assert token not in run.output()
    assert not any(token.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())
    refused = wavecrawl("control", out, "pause")
    assert (refused.returncode, "no crawl is running" in refused.stderr) == (1, True)
    assert "deny /3" in wavecrawl("status", out).stdout

    before, run = len(host.log), start("--delay", "0.5")
    wait_until(lambda: "It is paused" in run.output())
    time.sleep(1)
    assert wavecrawl("control", out, "stop").returncode == 0
    assert pipeline.open(out).status()["state"] == "stopped"
    assert (run.wait(), len(host.log), run_file.exists()) == (0, before, False)

    assert start("--delay", "0.01").wait() == 0
    assert host.log[before + 1].path == "/extra"
    assert pipeline.open(out).status()["steered"] == ["per_host=1", "deny /3"]
    assert {path for path in fan(40) if not path.startswith("/3")} <= stored.good()
    assert not any(host.count(f"/3{n}") for n in range(10))


def test_serve_needs_no_url(host, out, tmp_path):
    host.routes = fan(2)
    running = pipeline.start(out=out, serve=True, workers=1, render="none", dashboard="off")
    assert list(running.pages.compute().columns[:2]) == ["key", "url"]
    running.add(host.url)
    wait_until(lambda: running.view()["counts"]["done"] == 3)
    assert running.stop().status()["pictures"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("set delay", "must look like NAME=VALUE"),
        ("set delay=soon", "delay must be a number"),
        ("pause now", "takes nothing more"),
        ("deny /a /b", "one pattern"),
        ("host a.test", "action or delay must be given"),
        ("pause --force", "--force is for `add`"),
        ("pause", "is not a crawl folder"),
    ],
)
def test_bad_usage(tmp_path, words, cause):
    done = wavecrawl("control", tmp_path, *words.split())
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_the_api_needs_the_token_and_its_own_origin(begin):
    running = begin(serve=True)
    base, _, token = running.control_url.partition("/?token=")
    assert base.startswith("http://127.0.0.1:")
    good = {"Authorization": f"Bearer {token}"}

    def post(name, body="{}", headers=good):
        response = requests.post(f"{base}/api/{name}", body, headers=headers)
        return response.status_code, response.json().get("field")

    for path in (
        "/",
        "/page.js",
        "/api/view",
        "/api/end",
        "/api/pages",
        "/api/view?token=caf%C3%A9",
        "/nothing",
    ):
        assert requests.get(base + path).status_code == 401
    assert post(f"pause?token={token}", headers={})[0] == 401
    for foreign in ({"Origin": "http://evil.test"}, {"Origin": "null"}, {"Host": "evil.test"}):
        assert post("pause", headers=good | foreign)[0] == 403
    assert requests.get(f"{base}/api/pause", headers=good).status_code == 405
    assert post("restart")[0] == 404
    assert post("set", "[1]") == post("set", "{") == (400, "body")
    for bad in (-1, "NaN", True, None, [1], {"a": 1}, 1e999):
        assert post("set", json.dumps({"per_host": 5, "delay": bad})) == (400, "delay")
    assert post("add", '{"url": 5}') == post("add") == (400, "url")
    assert post("rule", '{"action": "deny", "pattern": "/\\ud800"}') == (400, "pattern")
    assert post("set", '{"concurrency": 7}', good | {"Origin": base}) == (200, None)
    view = requests.get(f"{base}/api/view", headers=good).json()
    assert view["settings"] == {"delay": 0, "per_host": 2, "concurrency": 7, "follow": True}
    assert view["state"] != "paused"


def test_the_dashboard_has_a_crawl_tab_and_counters(start, host, tab):
    host.routes = fan(5000) | {"/0": text("", 500), "/1": page(extra="x" * 50_000)}
    run = start("--delay", "0.1", "--retries", "0", "--dashboard", "0")
    base = wait_until(lambda: re.search(r"Dashboard: (\S+)/status", run.output()))[1]

    def counter(name):
        found = re.search(rf"^wavecrawl_{name} (\S+)", requests.get(f"{base}/metrics").text, re.M)
        return float(found[1]) if found else 0

    wait_until(lambda: counter("pages_total{.*}") > 5)
    assert counter("errors_total{.*}") == 1
    assert counter("bytes_total{.*}") > 50_000
    assert counter('tasks{.*state="waiting"}') > 100
    data = "[...Bokeh.documents[0].all_models].map((model) => model.data ?? {})"
    tab.go(f"{base}/status")
    tab.until(
        f"{data}.some((d) => ['fetch', 'extract'].every((n) => d.start && d.name?.includes(n)))"
    )
    tab.until(f"{data}.some((d) => d.done && d.name?.includes('extract'))")
    tab.click(".navbar a", "Crawl")
    assert tab.until(
        f"{data}.find((d) => d.waiting?.at(-1) > 0 && d.pages.at(-1) > 0).errors.some(Boolean)"
    )
    run.process.terminate()
    run.wait()
    tab.until("[...Bokeh.documents[0].all_models].some((m) => m.text?.includes?.('interrupted'))")


def test_a_cluster_of_the_users_has_the_tab_only_during_the_crawl(begin, client):
    running, url = begin(serve=True), client.dashboard_link.removesuffix("status")
    wait_until(lambda: requests.get(f"{url}crawl").ok)
    running.stop()
    assert requests.get(f"{url}crawl").status_code == 404
    assert 'href="crawl"' not in requests.get(f"{url}status").text

"""An archive replays in pywb and Chromium, with its site switched off."""

import io
import json
import socket
import subprocess
import zipfile
from pathlib import Path

import pytest
from PIL import Image, ImageChops

import pipeline
from tests.support.chromium import Tab
from tests.support.runs import wait_until
from tests.support.web import page, redirect, reply

#: `make test-long` installs it apart, since its pins clash with ours.
PYWB = Path(__file__).parents[2] / "build" / "pywb" / "bin"
SCRIPT = """
const post = (query) => fetch("/graphql", {
  method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify({query})
});
const texts = [fetch("/api?n=1"), post("query { hats }"), post("query { caps }")];
Promise.all(texts.map(async (each) => (await (await each).json()).text)).then((all) => {
  document.body.innerHTML = `<h1>${all.join(" ")}</h1><img src="/late.png">`;
});
"""


def png(colour):
    sink = io.BytesIO()
    Image.new("RGB", (200, 100), colour).save(sink, "PNG")
    return reply(sink.getvalue(), kind="image/png")


def answer(text):
    return reply(json.dumps({"text": text, "access_token": "hush1234"}), kind="application/json")


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def archived(crawl, host, serve, out, tmp_path):
    other = serve({"/cdn.css": reply("h1 { color: green }", kind="text/css")})
    head = f"<link rel=stylesheet href=/old.css><link rel=stylesheet href={other.url}/cdn.css>"
    host.routes = {
        "/": page("/app", extra=f"{head}<h1>Static</h1><img srcset='/a.png 1x'>"),
        "/app": page(extra=f"{head}<script src=/app.js defer></script>"),
        "/old.css": redirect("/main.css", 301),
        "/main.css": reply("html { background: url(/tile.png) }", kind="text/css"),
        "/app.js": reply(SCRIPT, kind="text/javascript"),
        "/api?n=1": answer("Boots"),
        "/graphql": lambda hit: answer("Hats" if b"hats" in hit.body else "Caps"),
        **{f"/{name}.png": png(c) for name, c in (("a", "red"), ("late", "blue"), ("tile", "tan"))},
    }
    stored = crawl(archive=True, render="all", allow_private=True)
    pipeline.export(out, "wacz", tmp_path / "site.wacz")
    host.close()
    other.close()
    return stored


def test_the_package_lists_its_pages_and_indexes_all_that_they_load(archived, host, tmp_path):
    with zipfile.ZipFile(tmp_path / "site.wacz") as package:
        pages = package.read("pages/pages.jsonl").splitlines()[1:]
        index = package.read("indexes/index.cdx").splitlines()
    assert [json.loads(line)["url"] for line in pages] == [f"{host.url}/", f"{host.url}/app"]
    indexed = [json.loads(line.split(b" ", 2)[2])["url"] for line in index]
    assert set(indexed) > {host.url + path for path in host.routes} and len(indexed) == 12
    assert not any(b"hush1234" in row["body"] for row in archived.rows("archive"))


@pytest.mark.long
def test_a_static_and_a_scripted_page_look_as_they_did(archived, host, out, tmp_path):
    for words in (["init", "site"], ["add", "--unpack-wacz", "site", "site.wacz"]):
        subprocess.run([PYWB / "wb-manager", *words], cwd=tmp_path, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([PYWB / "wayback", "-b", "127.0.0.1", "-p", str(port)], cwd=tmp_path)
    tab = Tab(1024, 768)
    try:
        wait_until(lambda: accepts(port))
        for path, heading in (("/", "Static"), ("/app", "Boots Hats Caps")):
            tab.go(f"http://127.0.0.1:{port}/site/{host.url}{path}")
            frame = "document.querySelector('iframe')"
            # The banner of pywb is no part of the page.
            tab.until(f"{frame}.contentDocument.querySelector('h1').innerText == {heading!r}")
            cover = "position: fixed; inset: 0; border: 0; padding: 0; z-index: 99999"
            tab.value(f"{frame}.style = '{cover}'")
            original = Image.open(out / archived.renders()[path]["screenshot"]).convert("RGB")

            def looks_alike(original=original):
                tab.save(tmp_path / "replay.png")
                replayed = Image.open(tmp_path / "replay.png").convert("RGB")
                return not ImageChops.difference(original, replayed).getbbox()

            wait_until(looks_alike, 60)
    finally:
        tab.close()
        server.kill()
        server.wait()

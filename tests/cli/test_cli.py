import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from tests.support.runs import COMMAND, QUICK, Stored, wavecrawl
from tests.support.web import fan, page, slow, text

URL = "http://127.0.0.1:1/"  # never contacted: each use is refused first


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "COMMAND"),
        ([URL], "a command comes first"),
        (["run"], "give a URL"),
        (["run", "ftp://site.test/"], "must begin with http"),
        (["run", "http://[x"], "not a valid URL"),
        (["run", "two words"], "not a valid URL"),
        (["run", "notes.txt"], "use --seeds"),
        (["run", URL, "--max-page", "5"], "did you mean --max-pages"),
        (["run", URL, "--max-pages", "0"], "--max-pages must be a whole number of at least 1"),
        (["run", URL, "--delay", "nan"], "--delay must be a number"),
        (["run", URL, "--render", "some"], "one of all, auto, none"),
        (["run", URL, "--exclude", "*.pdf"], "regular expression"),
        (["run", URL, "--header", "hush"], "'Name: value'"),
        (["run", URL, "--browser", "nowhere"], "--browser nowhere is not a program"),
        (["run", URL, "--ca-file", "notes.txt"], "PEM"),
        (["run", URL, "--seeds", "none.csv"], "none.csv: cannot be read"),
        (["run", URL, "--config", "notes.txt"], "notes.txt is not TOML"),
        (["run", URL, "--out", "notes.txt"], "cannot be a crawl folder"),
        (["run", URL, "--out", ".", "--restart"], "is not a crawl folder"),
        (["status", "."], "is not a crawl folder"),
        (["why", "none", URL], "is not a crawl folder"),
        (["draw", "none"], "is not a crawl folder"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(tmp_path, words, cause):
    (tmp_path / "notes.txt").write_text("my notes")
    result = wavecrawl(*words, cwd=tmp_path)
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert cause in line
    assert "hush" not in line
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("notes.txt", "my notes")
    ]


def test_a_run_with_the_defaults_then_every_command(host, tmp_path):
    host.routes = fan(2)
    result = wavecrawl("run", host.url, "--dashboard", 0, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    out = tmp_path / "data" / "crawls" / f"{host.address}_{host.port}"
    assert "3 done, 0 failed, 0 waiting" in result.stderr
    assert f"{out.relative_to(tmp_path)}/graph.pdf" in result.stderr
    assert len(Stored(out).renders()) == 3
    moved = shutil.move(out, tmp_path / "moved")
    facts = json.loads(wavecrawl("status", moved, "--json").stdout)
    assert (facts["state"], facts["done"], facts["links"], facts["screenshots"]) == (
        "finished",
        3,
        2,
        3,
    )
    assert wavecrawl("status", moved).stdout.startswith("Finished.")
    assert "at depth 1 with status 200" in wavecrawl("why", moved, host.url + "/1").stdout
    assert wavecrawl("draw", moved, tmp_path / "site.png").returncode == 0
    assert (tmp_path / "site.png").read_bytes().startswith(b"\x89PNG")


def test_seeds_config_and_flags_combine(host, stored, tmp_path):
    host.routes = fan(5)
    (tmp_path / "seeds.csv").write_text(f"Name;URL\nFront;{host.url}\n")
    (tmp_path / "c.toml").write_text('seeds = "seeds.csv"\nmax-pages = 1\nexclude = ["/0$"]\n')
    flags = [
        "--config",
        "c.toml",
        "--max-pages",
        2,
        "--max-pages",
        9,
        "--exclude",
        "/1$",
        "--quiet",
    ]
    result = wavecrawl("run", *QUICK, "--out", stored.out, *flags, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert stored.good() == {"/", "/2", "/3", "/4"}


def test_a_few_failed_pages_fail_only_a_strict_run(start, host):
    host.routes = fan(10) | {"/0": text("", 404), "/1": text("", 500)}
    assert start("--retries", 0).wait() == 0
    assert (run := start("--strict")).wait() == 1
    assert "1 page failed" in run.output()


def test_a_crawl_that_no_server_answers_fails(out):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        result = wavecrawl("run", url, *QUICK, "--out", out, "--retries", 0)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("wavecrawl: no server answered")


def test_without_chromium_or_dot_the_data_is_kept(host, stored, tmp_path):
    host.routes = fan(2)
    bare = {"env": os.environ | {"PATH": str(tmp_path)}}
    flags = [*QUICK, "--out", stored.out]
    result = wavecrawl("run", host.url, *flags, "--render", "auto", **bare)
    assert result.returncode == 0
    assert "apt install chromium-headless-shell" in result.stderr
    assert "apt install graphviz" in result.stderr
    assert len(stored.good()) == 3
    assert wavecrawl("run", host.url, *flags, "--render", "all", **bare).returncode == 1


def test_progress_is_plain_lines_without_a_terminal(start, host):
    host.routes = fan(6, slow(1, page()))
    run = start("--per-host", 1, "--verbose")
    assert run.wait() == 0
    assert "crawling: " in run.output()
    assert f"{host.url}/5: 200" in run.output()
    assert "\x1b" not in run.output()


def test_progress_is_live_on_a_terminal(host, out):
    host.routes = fan(2, slow(1, page()))
    ours, theirs = os.openpty()
    command = [*COMMAND, "run", host.url, *QUICK, "--out", out]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"Finished" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"1 done, 2 waiting, 0 failed" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back


def test_a_script_needs_no_main_guard(host, tmp_path):
    host.routes = fan(2)
    script = tmp_path / "script.py"
    script.write_text(
        "import pipeline\n"
        f"crawl = pipeline.crawl({host.url!r}, out='o', delay=0, render='none', dashboard='off')\n"
        "print(len(crawl.pages), crawl.links.target.nunique().compute(), len(crawl.renders))\n"
        "print(type(crawl.bodies.compute().body.iloc[0]).__name__)\n"
    )
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    assert printed.split() == ["3", "2", "0", "bytes"]

"""Starting a browser on machines that are set up otherwise."""

import os
import shutil
import subprocess
import sys
import tempfile

from pipeline.steps.render.trial import try_browsers
from tests.support.chromium import both_browsers
from tests.support.runs import QUICK, wavecrawl
from tests.support.web import page

NO_SANDBOX = "[1:1:FATAL:zygote_host_impl_linux.cc(128)] No usable sandbox! If you are running on"


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@both_browsers
def test_a_long_temporary_folder_will_do(browser, tmp_path, monkeypatch):
    (deep := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    assert try_browsers(browser)[1] == []
    assert list(deep.iterdir()) == []


def test_a_crawl_goes_on_to_the_next_browser_if_one_has_no_sandbox(host, out, stored, tmp_path):
    host.routes["/"] = page()
    script = f"echo '{NO_SANDBOX}' >&2; echo '#0 0x62 StackTrace()' >&2; exit 1"
    shell = program(tmp_path / "chromium-headless-shell", script)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = wavecrawl("run", host.url, "--out", out, *QUICK, "--render=all", "--no-draw", env=env)
    assert done.returncode == 0, done.stderr
    assert stored.renders()["/"]["screenshot"]
    assert "AppArmor" in try_browsers(shell)[1][0]


def test_a_fatal_error_is_named_and_not_the_abort(tmp_path):
    script = "echo '[1:1:FATAL:a/b.cc:313] Socket path too long' >&2; kill -ABRT $$"
    [failure] = try_browsers(program(tmp_path / "chromium", script))[1]
    assert "did not start: Socket path too long" in failure


def test_a_snap_gets_a_profile_that_it_can_see(tmp_path, monkeypatch):
    """The stand-in has the words of Ubuntu's script, and refuses what a snap could not write."""
    monkeypatch.setenv("HOME", str(tmp_path))
    common = tmp_path / "snap" / "chromium" / "common"
    script = f"""# exec /snap/bin/chromium "$@"
        case "$*" in *--user-data-dir={common}/*) exec {shutil.which("chromium")} "$@" ;; esac"""
    assert try_browsers(program(tmp_path / "chromium-browser", script))[1] == []
    assert list(common.iterdir()) == []


@both_browsers
def test_a_user_who_is_not_root_renders_within_the_sandbox(browser):
    # Root gives up its rights only after a first render, since Python may lie in its home folder.
    script = f"""
import os, tempfile
from pipeline.steps.render.trial import try_browsers
if os.geteuid() == 0:
    try_browsers({browser!r})
    os.setgid(65534)
    os.setuid(65534)
with tempfile.TemporaryDirectory() as os.environ["HOME"]:
    print(try_browsers({browser!r})[1])
"""
    env = os.environ | {"TMPDIR": "/tmp"}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=env) == "[]\n"

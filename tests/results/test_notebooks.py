"""The notebooks in real kernels, and the widget in real JupyterLab."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import nbclient
import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

import pipeline
from benchmarks.sites import free_port
from tests.support.runs import wait_until
from tests.support.web import fan

ROOT = Path(__file__).parents[2]
#: What each notebook must show: kinds of output, and text in them.
SHOWN = {
    "1-first-crawl": ["data:image/jpeg", "image/png", "finished"],
    "2-link-analysis": ["image/png", "betweenness", "/sky/anchor.html was fetched at depth 2"],
    "3-scraper": ["/kitchen/] 4 articles", "characters", "media/gull-rock.svg"],
    "4-scaling-out": ["finished", "words", "0.95"],
    "5-ecosystem": ["image/png", "skiff-stream@1.0.0", "leaning"],
}
#: Dask's remark on closing a cluster of its own, if the machine is busy.
SLOW_EXIT = re.compile(r"distributed\.nanny - WARNING - Worker process still alive after")


@pytest.mark.long
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path):
    (folder := tmp_path / "notebooks").mkdir()
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "ecosystem").symlink_to(ROOT / "data" / "ecosystem")
    for module in path.parent.glob("*.py"):
        (folder / module.name).symlink_to(module)
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=folder, timeout=500)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [text for text in SHOWN[path.stem] if text not in str(outputs)] == []
    assert "jupyter.widget-view" not in str(outputs)  # which would be lost without its kernel
    said = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert [line for line in said.splitlines() if not SLOW_EXIT.search(line)] == []


def test_interrupting_a_cell_stops_its_crawl(kernel, host, out, stored):
    host.routes = fan(100)
    cell = (
        f"import pipeline; pipeline.crawl({host.url!r}, out={str(out)!r}, render='none', delay=%s)"
    )
    asked = kernel.run(cell % 0.5)
    wait_until(lambda: host.count("/1"))
    kernel.interrupt()
    assert kernel.answer(asked)["ename"] == "KeyboardInterrupt"
    assert pipeline.open(out).status()["state"] == "interrupted"
    assert kernel.answer(kernel.run(cell % 0))["status"] == "ok"
    assert len(stored.good()) == len(host.pages_asked()) == 101

    refusal = kernel.answer(kernel.run("pipeline.crawl('a.test', prefer_cache=True)"))
    [line] = refusal["traceback"]
    assert line.endswith("prefer_cache=True needs cache=")


def test_an_interrupt_spares_the_notebooks_own_cluster(kernel, host, out, stored):
    host.routes = fan(100)
    asked = kernel.run(f"""
import distributed, os, pipeline
options = dict(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
client = distributed.Client(**options)
before = client.run(os.getpid)
running = pipeline.start({host.url!r}, out={str(out)!r}, client=client, render="none", draw=False)
running.wait()
""")
    wait_until(lambda: host.count("/1"))
    kernel.interrupt()
    assert kernel.answer(asked)["ename"] == "KeyboardInterrupt"
    rest = "running.set(delay=0); running.wait(100); assert client.run(os.getpid) == before"
    assert kernel.answer(kernel.run(rest))["status"] == "ok"
    assert len(stored.good()) == 101


def test_the_same_start_gives_the_same_handle(client, host, out):
    host.routes = fan(100)
    settings = {"out": out, "client": client, "restart": True, "render": "none", "draw": False}
    running = pipeline.start(host.url, **settings)
    assert pipeline.start(host.url, **settings) is running
    with pytest.raises(pipeline.WavecrawlError, match=r"other URLs, settings .* another out="):
        pipeline.start(host.url, delay=0, **settings)
    running.stop()
    assert pipeline.start(host.url, delay=0, **settings).wait().status()["done"] == 101


def test_the_demo_site_keeps_its_port_or_says_that_it_cannot():
    def serve(port):
        command = [sys.executable, ROOT / "scripts" / "demo.py", "serve"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = stack.enter_context(
            subprocess.Popen(command, env=os.environ | {"DEMO_PORT": str(port)}, **options)
        )
        stack.callback(process.kill)
        return process.stdout.readline()

    with contextlib.ExitStack() as stack:
        port = free_port()
        assert serve(port) == serve(port) == f"The demo site is at http://127.0.0.1:{port}/\n"
        other = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        assert "DEMO_PORT" in serve(other.getsockname()[1])


@pytest.fixture
def kernel():
    """A kernel, with `run(cell)` to start a cell and `answer(id)` to wait for its reply."""
    manager, client = start_new_kernel()

    def answer(asked):
        while (reply := client.get_shell_msg(timeout=200))["parent_header"]["msg_id"] != asked:
            pass
        return reply["content"]

    yield SimpleNamespace(run=client.execute, answer=answer, interrupt=manager.interrupt_kernel)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def lab(tmp_path):
    """`make lab` on the temporary folder. Gives its URL and token."""
    flags = f"FLAGS=--no-browser --port 0 --notebook-dir {tmp_path} --expose-app-in-browser"
    flags += " --LabApp.extension_manager=readonly"
    homes = {f"JUPYTER_{name}_DIR": str(tmp_path / ".jupyter") for name in ("CONFIG", "RUNTIME")}
    with (log := tmp_path / "lab.log").open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        process = subprocess.Popen(
            ["make", "-o", "setup", "lab", flags], cwd=ROOT, env=os.environ | homes, **options
        )
    yield wait_until(
        lambda: re.search(r"(http://127.0.0.1:[1-9]\d*)/\S*\?(token=\w+)", log.read_text())
    ).groups()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
    process.wait()


def test_the_widget_pauses_and_stops_a_crawl_in_jupyterlab(lab, tab, host, out, tmp_path):
    host.routes = fan(1000)
    settings = {"out": str(out), "render": "all", "delay": 0.5, "draw": False}
    cell = f"import pipeline; display(it := pipeline.start({host.url!r}, **{settings})); it.wait()"
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "live.ipynb")
    tab.go("{}/lab/tree/live.ipynb?{}".format(*lab))
    tab.until("jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == 'idle'")
    tab.value("void jupyterapp.commands.execute('notebook:run-all-cells')")
    tab.until("document.querySelector('.jp-OutputArea-output img').naturalWidth")
    assert host.url[7:] in tab.text(".jp-OutputArea-output")

    tab.click(".jupyter-button", "Pause")
    tab.until_text(".jp-OutputArea-output", "paused")
    time.sleep(0.3)
    before = len(host.pages_asked())
    time.sleep(1.2)
    assert len(host.pages_asked()) == before
    tab.value("jupyterapp.commands.execute('docmanager:save').then(() => true)")
    shutil.copy(tmp_path / "live.ipynb", tmp_path / "paused.ipynb")
    tab.click(".jupyter-button", "Resume")
    wait_until(lambda: len(host.pages_asked()) > before)
    tab.until_text(".jp-OutputArea-output", "crawling")  # with which the buttons move up
    tab.click(".jupyter-button", "Stop")
    tab.until_text(".jp-OutputArea-output", "stopped")
    assert pipeline.open(out).status()["waiting"] > 0
    tab.until("!document.querySelector('.jupyter-button')")
    tab.value("jupyterapp.commands.execute('docmanager:save').then(() => true)")
    saved = nbformat.read(tmp_path / "live.ipynb", 4).cells[0]
    assert "stopped" in saved.outputs[0].data["text/html"]
    assert "jupyter.widget-view" not in str(saved.outputs)

    tab.value("void jupyterapp.commands.execute('docmanager:open', {path: 'paused.ipynb'})")
    tab.until("jupyterapp.shell.currentWidget.node.textContent.includes('model not found')")
    shown = tab.value("jupyterapp.shell.currentWidget.node.innerText")
    assert ("paused" in shown, "model not found" in shown) == (True, False)
    tab.faults.clear()  # JupyterLab's own

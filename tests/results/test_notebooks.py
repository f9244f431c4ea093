"""The notebooks in real kernels, and the widget in real JupyterLab."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import nbclient
import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

import pipeline
from tests.support.runs import wait_until
from tests.support.web import fan

ROOT = Path(__file__).parents[2]
#: What each notebook must show: kinds of output, and text in them.
SHOWN = {
    "1-first-crawl": ["jupyter.widget-view", "data:image/jpeg", "image/png", "finished"],
    "2-link-analysis": ["image/png", "betweenness", "/sky/anchor.html was fetched at depth 2"],
    "3-scraper": ["/kitchen/] 4 articles", "characters", "media/gull-rock.svg"],
    "4-scaling-out": ["jupyter.widget-view", "words", "0.95"],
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
    said = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert [line for line in said.splitlines() if not SLOW_EXIT.search(line)] == []


def test_interrupting_a_cell_stops_its_crawl(host, out, stored):
    host.routes = fan(100)
    cell = (
        f"import pipeline; pipeline.crawl({host.url!r}, out={str(out)!r}, render='none', delay=%s)"
    )
    manager, kernel = start_new_kernel()
    try:
        asked = kernel.execute(cell % 0.5)
        wait_until(lambda: host.count("/1"))
        manager.interrupt_kernel()
        while (answer := kernel.get_shell_msg(timeout=100))["parent_header"]["msg_id"] != asked:
            pass
        assert answer["content"]["ename"] == "KeyboardInterrupt"
        assert pipeline.open(out).status()["state"] == "interrupted"
        assert kernel.execute(cell % 0, reply=True, timeout=100)["content"]["status"] == "ok"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    assert len(stored.good()) == len(host.pages_asked()) == 101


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
    cell = f"import pipeline; pipeline.start({host.url!r}, **{settings})"
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "live.ipynb")
    tab.go("{}/lab/tree/live.ipynb?{}".format(*lab))
    tab.until("jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == 'idle'")
    tab.value("void jupyterapp.commands.execute('notebook:run-all-cells')")
    tab.until("document.querySelector('.jupyter-widgets img').naturalWidth")
    assert host.url[7:] in tab.text(".jp-OutputArea-output")

    tab.click(".jupyter-button", "Pause")
    tab.until_text(".jp-OutputArea-output", "paused")
    time.sleep(0.3)
    before = len(host.pages_asked())
    time.sleep(1.2)
    assert len(host.pages_asked()) == before
    tab.click(".jupyter-button", "Resume")
    wait_until(lambda: len(host.pages_asked()) > before)
    tab.click(".jupyter-button", "Stop")
    tab.until_text(".jp-OutputArea-output", "stopped")
    assert pipeline.open(out).status()["waiting"] > 0
    tab.faults.clear()  # JupyterLab's own

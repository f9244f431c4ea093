"""Run our scripts in every frame and worker before the page's own, in whichever process it is.

DevTools calls each process's frames, and each worker, a target. A new one waits until it is
told to run.
"""

from __future__ import annotations

from importlib import resources

from pipeline.steps.render.devtools import Channel, Message
from pipeline.steps.render.frames import Frames

_BEACONS = resources.files(__package__).joinpath("beacons.js").read_text()
_STORAGE = resources.files(__package__).joinpath("storage.js").read_text()
_WATCH = resources.files(__package__).joinpath("watch.js").read_text()
_AUTO_ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}


def watch_frames(channel: Channel, frame_id: str, frames: Frames) -> None:
    """Prepare a tab or a frame and all that it starts, and tell `frames` of each new frame."""

    def frame_attached(event: Message) -> None:
        frames.add_child(event["frameId"], event["parentFrameId"])

    def target_attached(event: Message) -> None:
        child = channel.of_session(event["sessionId"])
        if event["targetInfo"]["type"] == "iframe":
            watch_frames(child, event["targetInfo"]["targetId"], frames)
            child.tell("Runtime.runIfWaitingForDebugger")
        else:
            _start_worker(child)
            if frame := frames.get(frame_id):
                frame.page.is_alone = False

    channel.on("Page.frameAttached", frame_attached)
    channel.on("Target.attachedToTarget", target_attached)
    channel.tell("Page.enable")
    for source in (_BEACONS, _STORAGE, _WATCH):
        channel.tell("Page.addScriptToEvaluateOnNewDocument", source=source)
    channel.tell("Target.setAutoAttach", **_AUTO_ATTACH)


def watch_shared_workers(browser: Channel) -> None:
    """Prepare the workers that belong to no single tab."""

    def target_attached(event: Message) -> None:
        if event["targetInfo"]["type"] == "shared_worker":
            _start_worker(browser.of_session(event["sessionId"]))

    browser.on("Target.attachedToTarget", target_attached)
    browser.tell("Target.setAutoAttach", filter=[{"type": "shared_worker"}], **_AUTO_ATTACH)


def _start_worker(worker: Channel) -> None:
    """Prepare a web worker and any that it starts, and let it run."""

    def target_attached(event: Message) -> None:
        _start_worker(worker.of_session(event["sessionId"]))

    worker.on("Target.attachedToTarget", target_attached)
    worker.tell("Target.setAutoAttach", **_AUTO_ATTACH)
    worker.tell("Runtime.evaluate", expression=_BEACONS)
    worker.tell("Runtime.runIfWaitingForDebugger")

"""Run our scripts in every frame and worker before the page's own, in whichever process it is.

DevTools calls each process's frames, and each worker, a target. A new one waits until it is
told to run.
"""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.core import limits
from pipeline.core.rules import Rules
from pipeline.steps.render import emulation, scripts
from pipeline.steps.render.devtools import Channel, Message
from pipeline.steps.render.frames import Frames

_AUTO_ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}


@dataclass(frozen=True)
class Preparation:
    """What each target of a tab gets before it runs."""

    sources: tuple[str, ...]  # the scripts for each new document
    identity: Message

    @classmethod
    def of(cls, rules: Rules, *, is_reused: bool) -> Preparation:
        """`is_reused` says that the tab shows one page after another, which must share nothing."""
        observed = {
            "maxErrors": limits.ERRORS_PER_PAGE,
            "maxResponseLength": rules.settings.max_bytes if rules.has_handlers else 0,
        }
        names = ("beacons", "storage", "watch") if is_reused else ("beacons", "watch")
        sources = (*map(scripts.source, names), scripts.call("observe", observed))
        return cls(sources, emulation.identity(rules.settings.user_agent))


def watch_frames(channel: Channel, frame_id: str, frames: Frames, preparation: Preparation) -> None:
    """Prepare a tab or a frame and all that it starts, and tell `frames` of each new frame."""

    def frame_attached(event: Message) -> None:
        frames.add_child(event["frameId"], event["parentFrameId"])

    def target_attached(event: Message) -> None:
        child = channel.of_session(event["sessionId"])
        if event["targetInfo"]["type"] == "iframe":
            watch_frames(child, event["targetInfo"]["targetId"], frames, preparation)
            child.tell("Runtime.runIfWaitingForDebugger")
        else:
            _start_worker(child, preparation.identity)
            if frame := frames.get(frame_id):
                frame.page.is_alone = False

    channel.on("Page.frameAttached", frame_attached)
    channel.on("Target.attachedToTarget", target_attached)
    channel.tell("Page.enable")
    channel.tell("Emulation.setUserAgentOverride", **preparation.identity)
    for source in preparation.sources:
        channel.tell("Page.addScriptToEvaluateOnNewDocument", source=source)
    channel.tell("Target.setAutoAttach", **_AUTO_ATTACH)


def watch_shared_workers(browser: Channel, user_agent: str) -> None:
    """Prepare the workers that belong to no single tab."""

    def target_attached(event: Message) -> None:
        if event["targetInfo"]["type"] == "shared_worker":
            _start_worker(browser.of_session(event["sessionId"]), emulation.identity(user_agent))

    browser.on("Target.attachedToTarget", target_attached)
    browser.tell("Target.setAutoAttach", filter=[{"type": "shared_worker"}], **_AUTO_ATTACH)


def _start_worker(worker: Channel, identity: Message) -> None:
    """Prepare a web worker and any that it starts, and let it run."""

    def target_attached(event: Message) -> None:
        _start_worker(worker.of_session(event["sessionId"]), identity)

    worker.on("Target.attachedToTarget", target_attached)
    worker.tell("Target.setAutoAttach", **_AUTO_ATTACH)
    worker.tell("Network.setUserAgentOverride", **identity)
    worker.tell("Runtime.evaluate", expression=scripts.source("beacons"))
    worker.tell("Runtime.runIfWaitingForDebugger")

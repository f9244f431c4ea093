"""One Chromium process, which takes its temporary profile with it however it ends."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from pipeline.core.rules import Rules
from pipeline.steps.render.devtools import Channel, ProtocolError
from pipeline.steps.render.socks_proxy import open_socks_proxy

_PROFILE_PREFIX = "wavecrawl-browser-"
_START_SECONDS = 60
_SHARED_BYTES = 1 << 30  # containers often have 64 MB, in which tabs crash
# Chromium wants its pipes as descriptors 3 and 4. The shell stays, to tidy up after it.
_WRAPPER = '"$@" 3<&0 4>&1 </dev/null >/dev/null; rm -rf -- "$TMPDIR"; kill -9 0'
_FEATURES_OFF = (
    "LocalNetworkAccessChecks",  # the socks_proxy decides that
    "BackForwardCache",
    "Prerender2",  # it would fetch pages outside the pacing
    "Reporting",  # reports are sent by the network service, which interception does not see
    "NetworkErrorLogging",
    "ProcessPerSiteUpToMainFrameThreshold",  # one hung page would hang its site's other tabs
    "RenderDocument",
    "PaintHolding",
    "ScriptStreaming",  # it parses a script again that the last page has compiled
    "HttpsUpgrades",
    "MediaRouter",
    "OptimizationHints",
    "Translate",
)
_FEATURES_ON = (
    "CDPScreenshotNewSurface",  # a capture needs no further frames
    # Interception does not see what speculation rules prefetch, and no flag turns them off.
    # With no room in their queue, they never start.
    "PrefetchSchedulerTesting:kPrefetchSchedulerTestingActiveSetSizeLimitForBase/0"
    "/kPrefetchSchedulerTestingActiveSetSizeLimitForBurst/0",
)
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-startup-window",  # it would load a start page
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--disable-extensions",
    "--disable-blink-features=FetchLaterAPI",  # beacons that interception cannot recognise
    "--disable-breakpad",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--block-new-web-contents",
    # UDP would pass the proxy by. The headless shell reads the first flag, and Chromium the second.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-color-profile=srgb",
    "--hide-scrollbars",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    f"--enable-features={','.join(_FEATURES_ON)}",
    f"--disable-features={','.join(_FEATURES_OFF)}",
)


class StartError(Exception):
    pass


class Browser:
    channel: Channel

    def __init__(self) -> None:
        self.gone = asyncio.Event()
        self.visits = 0
        self.users = 0
        self._cleanup = contextlib.ExitStack()

    @classmethod
    async def start(cls, path: str, rules: Rules) -> Browser:
        browser = cls()
        try:
            await browser._launch(path, rules)
        except BaseException:
            browser.close()
            raise
        return browser

    def close(self) -> None:
        self.gone.set()
        self._cleanup.close()

    async def _launch(self, path: str, rules: Rules) -> None:
        profile = self._make_profile()
        flags = [*_FLAGS, f"--user-data-dir={profile}", f"--user-agent={rules.settings.user_agent}"]
        if os.geteuid() == 0:  # Chromium's sandbox refuses to run as root
            flags.append("--no-sandbox")
        if not os.path.isdir("/dev/shm") or shutil.disk_usage("/dev/shm").free < _SHARED_BYTES:
            flags.append("--disable-dev-shm-usage")  # files on a disk stand in, which is slower
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WRAPPER, "wavecrawl-browser", path, *flags),
            *await self._proxy_flags(rules),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=os.environ | {"TMPDIR": profile},
            start_new_session=True,
            limit=1 << 28,
        )
        self._cleanup.callback(_kill, process)
        assert process.stdin and process.stdout and process.stderr
        self.channel = Channel.over(process.stdout, process.stdin, self.gone.set)
        self._last_words = asyncio.create_task(_last_line(process.stderr))
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self.channel.call("Browser.getVersion")
        except (ProtocolError, TimeoutError):
            _kill(process)
            raise StartError(
                f"{path} did not start: {await self._last_words or 'no answer'}"
            ) from None

    async def _proxy_flags(self, rules: Rules) -> list[str]:
        if rules.settings.proxy:
            parts = urlsplit(rules.settings.proxy)
            proxy = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        elif rules.settings.allow_private:
            return ["--no-proxy-server"]
        else:
            socks_proxy = await open_socks_proxy(rules)
            self._cleanup.callback(socks_proxy.close)
            proxy = f"socks5://127.0.0.1:{socks_proxy.sockets[0].getsockname()[1]}"
        return [f"--proxy-server={proxy}", "--proxy-bypass-list=<-loopback>"]

    def _make_profile(self) -> str:
        _sweep_profiles()
        profile = tempfile.mkdtemp(prefix=_PROFILE_PREFIX)
        descriptor = os.open(profile, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        self._cleanup.callback(os.close, descriptor)
        self._cleanup.callback(shutil.rmtree, profile, ignore_errors=True)
        return profile


def _kill(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    for number in range(3):  # or the collector would close them after their loop has ended
        process._transport.get_pipe_transport(number).close()  # type: ignore[attr-defined]


async def _last_line(stream: asyncio.StreamReader) -> str:
    tail = b""
    while data := await stream.read(1 << 16):
        tail = (tail + data)[-400:]
    return tail.decode(errors="replace").strip().rpartition("\n")[2]


def _sweep_profiles() -> None:
    """Remove the profiles that no worker holds: a kill of every process at once leaves those."""
    for profile in Path(tempfile.gettempdir()).glob(f"{_PROFILE_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(profile, os.O_RDONLY))
            if time.time() - os.fstat(descriptor).st_mtime > 1:  # a new one is not yet locked
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(profile)

"""Start and end one Chromium process.

Chromium exits when its pipe closes, and a shell around it then removes its temporary profile. So
neither outlives the worker, however that ends.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

from pipeline.core.proxies import shown
from pipeline.core.rules import Rules
from pipeline.steps.render.devtools import Channel, ProtocolError
from pipeline.steps.render.locate import is_snap
from pipeline.steps.render.socks_proxy import open_socks_proxy

#: With this list, even loopback goes through the proxy.
NO_BYPASS = "<-loopback>"
_PROFILE_PREFIX = "wavecrawl-browser-"
_START_SECONDS = 60
_MAX_MESSAGE_BYTES = 1 << 28
_MIN_SHARED_MEMORY = 1 << 30  # containers often have 64 MB, in which tabs crash
# Chromium wants its pipes as descriptors 3 and 4. The shell stays, to tidy up after it.
_WRAPPER = '"$@" 3<&0 4>&1 </dev/null >/dev/null; rm -rf -- "$WAVECRAWL_PROFILE"; kill -9 0'
#: Chromium aborts unless the path of a socket below TMPDIR fits into 107 bytes. The shell's working
#: directory is the profile, and on Linux that has a short name however deep it lies.
_MAX_TMPDIR_BYTES = 60
_SHORT_TMPDIR = "export TMPDIR=/proc/$$/cwd; "
#: A snap has a /tmp of its own, and this is the folder that both it and we can write.
_SNAP_FOLDER = "~/snap/chromium/common"
_SANDBOX_REMEDY = (
    "its sandbox is not allowed here, as on Ubuntu for a downloaded browser; install Chromium or "
    "Chrome from a package, or give this one an AppArmor profile with `userns`"
)
_FEATURES_OFF = (
    "LocalNetworkAccessChecks",  # our SOCKS proxy decides which addresses are allowed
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
    """Chromium does not start. The message says why."""


class Browser:
    """A running Chromium, and the channel to it. Use it from the event loop that started it."""

    channel: Channel

    def __init__(self) -> None:
        self.gone = asyncio.Event()  # set once it has crashed or was closed
        self.visits = 0  # the renders that it has begun
        self.users = 0  # those of them that are under way
        self._relays: dict[str, str] = {}  # by the user's proxy
        self._cleanup = contextlib.ExitStack()

    @classmethod
    async def start_any(cls, paths: list[str], rules: Rules) -> Browser:
        """Return the first of these programs that starts, and move that one to the front."""
        reasons = []
        for path in paths:
            try:
                browser = await cls.start(path, rules)
            except (StartError, OSError) as error:
                reasons.append(str(error))
            else:
                paths.insert(0, paths.pop(paths.index(path)))
                return browser
        raise StartError("; and ".join(reasons))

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

    async def proxy_server(self, rules: Rules, proxy: str) -> str:
        """Return the address at which Chromium finds a proxy of the user's.

        Without one, it is that of our own, which refuses private addresses. Ours also stands
        before a SOCKS proxy, to which Chromium could give no password.
        """
        if proxy.startswith("http"):
            return shown(proxy)
        if proxy not in self._relays:
            relay = await open_socks_proxy(rules, proxy)
            self._cleanup.callback(relay.close)
            self._relays[proxy] = f"socks5://127.0.0.1:{relay.sockets[0].getsockname()[1]}"
        return self._relays[proxy]

    async def _launch(self, path: str, rules: Rules) -> None:
        profile = self._make_profile(path)
        flags = [*_FLAGS, f"--user-data-dir={profile}", f"--user-agent={rules.settings.user_agent}"]
        if os.geteuid() == 0:  # Chromium's sandbox refuses to run as root
            flags.append("--no-sandbox")
        if not os.path.isdir("/dev/shm") or shutil.disk_usage("/dev/shm").free < _MIN_SHARED_MEMORY:
            flags.append("--disable-dev-shm-usage")  # files on a disk stand in, which is slower
        flags += await self._proxy_flags(rules)
        is_too_long = len(os.fsencode(profile)) > _MAX_TMPDIR_BYTES and sys.platform == "linux"
        wrapper = _SHORT_TMPDIR + _WRAPPER if is_too_long else _WRAPPER
        # With asyncio's own subprocesses, there is no public way to close the pipes.
        process = subprocess.Popen(
            ["/bin/sh", "-c", wrapper, "wavecrawl-browser", path, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=profile,
            env=os.environ | {"TMPDIR": profile, "WAVECRAWL_PROFILE": profile},
            start_new_session=True,
        )
        self._cleanup.callback(_kill, process)
        assert process.stdin and process.stdout and process.stderr
        messages = await self._open_reader(process.stdout)
        self._last_words = asyncio.create_task(_last_words(await self._open_reader(process.stderr)))
        commands = await self._open_writer(process.stdin)
        self.channel = Channel.over(messages, commands, self.gone.set)
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self.channel.call("Browser.getVersion")
        except (ProtocolError, TimeoutError):
            self.close()  # which ends the stream of errors too
            reason = await self._last_words or "no answer"
            raise StartError(f"{path} did not start: {reason}") from None

    async def _open_reader(self, pipe: IO[bytes]) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(limit=_MAX_MESSAGE_BYTES)
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), pipe
        )
        self._cleanup.callback(transport.close)
        return reader

    async def _open_writer(self, pipe: IO[bytes]) -> asyncio.WriteTransport:
        transport, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)
        self._cleanup.callback(transport.close)
        return transport

    async def _proxy_flags(self, rules: Rules) -> list[str]:
        """Return the flags for the user's first proxy, which each tab replaces by its own."""
        if rules.settings.allow_private and not rules.settings.proxy:
            return ["--no-proxy-server"]
        server = await self.proxy_server(rules, next(iter(rules.settings.proxy), ""))
        return [f"--proxy-server={server}", f"--proxy-bypass-list={NO_BYPASS}"]

    def _make_profile(self, path: str) -> str:
        """Make a folder for the profile, locked so that no other worker sweeps it away."""
        parent = Path(_SNAP_FOLDER).expanduser() if is_snap(path) else Path(tempfile.gettempdir())
        parent.mkdir(parents=True, exist_ok=True)
        _sweep_profiles(parent)
        profile = tempfile.mkdtemp(prefix=_PROFILE_PREFIX, dir=parent)
        descriptor = os.open(profile, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        self._cleanup.callback(os.close, descriptor)
        self._cleanup.callback(shutil.rmtree, profile, ignore_errors=True)
        return profile


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kill the shell, Chromium and all its helpers, which are one process group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


async def _last_words(stream: asyncio.StreamReader) -> str:
    """Return why Chromium has ended. After a fatal error, it and the shell go on to say more."""
    tail = b""
    while data := await stream.read(1 << 16):
        tail = (tail + data)[-16384:]
    text = tail.decode(errors="replace").strip()
    if "No usable sandbox" in text:
        return _SANDBOX_REMEDY
    fatal = re.search(r":FATAL:[^\]]*\] *(.*)", text)
    return (fatal[1] if fatal else text.rpartition("\n")[2])[:400]


def _sweep_profiles(parent: Path) -> None:
    """Remove the profiles that no worker has locked, as are left if all processes are killed."""
    for profile in parent.glob(f"{_PROFILE_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(profile, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            if time.time() - os.fstat(descriptor).st_mtime > 1:  # a new one is not yet locked
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(profile)

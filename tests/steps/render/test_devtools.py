"""The private names of pyppeteer that devtools.py uses still do what it expects.

The tests play Chromium's part at the other end of a socket pair.
"""

import asyncio
import contextlib
import json
import socket

import pytest

from pipeline.steps.render.devtools import Channel, ProtocolError


class OtherEnd:
    def __init__(self, reader, writer):
        self.reader = reader
        self.writer = writer

    async def receive(self):
        return json.loads((await self.reader.readuntil(b"\0"))[:-1])

    def send(self, **message):
        self.writer.write(json.dumps(message).encode() + b"\0")


@contextlib.asynccontextmanager
async def connected():
    """Yield a channel and its other end. Closing that end afterwards must close the channel."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    other = OtherEnd(*await asyncio.open_connection(sock=theirs))
    closed = asyncio.Event()
    async with asyncio.timeout(60):
        yield Channel.over(reader, writer.transport, closed.set), other
        other.writer.close()
        await closed.wait()
        await writer.wait_closed()


def test_a_command_goes_down_the_pipe_with_its_session():
    """This fails if `_ws`, `_lastId` or `_async_send` changes."""

    async def scenario():
        async with connected() as (browser, other):
            for channel, session in ((browser, None), (browser.of_session("tab"), "tab")):
                call = asyncio.create_task(channel.call("Page.reload", ignoreCache=True))
                command = await other.receive()
                assert command.get("sessionId") == session
                assert command["params"] == {"ignoreCache": True}
                other.send(id=command["id"], result={"done": True})
                assert await call == {"done": True}

    asyncio.run(scenario())


def test_an_event_reaches_only_the_listener_of_its_session():
    """This fails if `_on_query` changes."""

    async def scenario():
        async with connected() as (browser, other):
            heard = asyncio.Queue()
            browser.on("Page.frameAttached", lambda _: heard.put_nowait("the browser"))
            browser.of_session("tab").on("Page.frameAttached", heard.put_nowait)
            other.send(method="Page.frameAttached", params={"frameId": "1"}, sessionId="tab")
            assert await heard.get() == {"frameId": "1"}

    asyncio.run(scenario())


def test_a_command_to_a_tab_that_closes_fails():
    """This fails if `_callbacks` changes."""

    async def scenario():
        async with connected() as (browser, other):
            call = asyncio.create_task(browser.of_session("tab").call("Page.reload"))
            await other.receive()
            other.send(method="Target.detachedFromTarget", params={"sessionId": "tab"})
            with pytest.raises(ProtocolError, match="the tab was closed"):
                await call

    asyncio.run(scenario())

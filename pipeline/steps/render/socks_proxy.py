"""A SOCKS5 proxy on loopback through which the browser makes every connection.

Intercepting requests would miss WebSockets and workers, and could not see resolved addresses.
"""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import socket

import aiohappyeyeballs

from pipeline.core.rules import Rules
from pipeline.steps import addresses

_GRANTED, _FORBIDDEN, _UNREACHABLE = (
    bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2, 4)
)
_ATTEMPT_DELAY = 0.25  # before the next address is tried as well, as RFC 8305 advises
_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def open_socks_proxy(rules: Rules) -> asyncio.Server:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, ValueError):
            name, port = await _destination(reader, writer)
            try:
                far = await _connect(name, port, rules)
            except OSError as error:
                return writer.write(_FORBIDDEN if type(error) is PermissionError else _UNREACHABLE)
            writer.write(_GRANTED)
            await asyncio.gather(_copy(reader, far[1]), _copy(far[0], writer))

    return await asyncio.start_server(serve, "127.0.0.1", 0)


async def _destination(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[str, int]:
    await reader.readexactly((await reader.readexactly(2))[1])
    writer.write(b"\x05\x00")
    kind = (await reader.readexactly(4))[3]
    if kind == 3:
        name = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
    else:
        name = str(ipaddress.ip_address(await reader.readexactly(4 if kind == 1 else 16)))
    return name.strip("[]"), int.from_bytes(await reader.readexactly(2))


async def _connect(name: str, port: int, rules: Rules) -> _Streams:
    """Race the addresses of a host that the guard permits, and return the first connection."""
    host = f"[{name}]" if ":" in name else name
    if port not in (80, 443):
        host = f"{host}:{port}"
    found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
    if not rules.may_be_private(host):
        found = [entry for entry in found if addresses.is_public(str(entry[4][0]))]
    if not found:
        raise PermissionError
    async with asyncio.timeout(rules.settings.timeout):
        winner = await aiohappyeyeballs.start_connection(found, happy_eyeballs_delay=_ATTEMPT_DELAY)
    return await asyncio.open_connection(sock=winner)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()

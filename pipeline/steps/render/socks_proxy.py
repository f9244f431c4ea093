"""A SOCKS5 proxy (RFC 1928) on loopback, through which the browser makes every connection.

It applies the address guard. Intercepting the browser's requests would not do, since that misses
WebSockets and workers, and sees no resolved address.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import ipaddress
import socket
from asyncio import StreamReader, StreamWriter
from urllib.parse import unquote, urlsplit

import socks

from pipeline.core.rules import Rules
from pipeline.steps import addresses

_NO_AUTHENTICATION = b"\x05\x00"
#: The kinds of address in a request. The third is IPv6.
_IPV4, _NAME = 1, 3
#: The codes with which a request is answered.
_GRANTED, _FORBIDDEN, _UNREACHABLE = 0, 2, 4


async def open_socks_proxy(rules: Rules, upstream: str = "") -> asyncio.Server:
    """Start the proxy on a free port. It connects by way of the user's SOCKS proxy `upstream`."""
    return await asyncio.start_server(functools.partial(_serve, rules, upstream), "127.0.0.1", 0)


async def _serve(rules: Rules, upstream: str, reader: StreamReader, writer: StreamWriter) -> None:
    """Relay one connection of the browser's, until either side closes it."""
    with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, ValueError):
        name, port = await _read_destination(reader, writer)
        guarded = not rules.may_be_private(_host(name, port))
        timeout = rules.settings.timeout
        try:
            if not upstream:
                connection = await addresses.connect_async(
                    name, port, guarded=guarded, timeout=timeout
                )
            elif guarded and addresses.is_plainly_private(_host(name, port)):
                raise addresses.PrivateAddressError
            else:
                connection = await asyncio.to_thread(
                    _connect_through, upstream, name, port, timeout
                )
            site_reader, site_writer = await asyncio.open_connection(sock=connection)
        except addresses.PrivateAddressError:
            _answer(writer, _FORBIDDEN)
        except OSError:
            _answer(writer, _UNREACHABLE)
        else:
            _answer(writer, _GRANTED)
            await asyncio.gather(_copy(reader, site_writer), _copy(site_reader, writer))


def _connect_through(proxy: str, name: str, port: int, timeout: float) -> socket.socket:
    parts = urlsplit(proxy)
    connection = socks.create_connection(
        (name, port),
        timeout,
        proxy_type=socks.SOCKS5 if parts.scheme.startswith("socks5") else socks.SOCKS4,
        proxy_addr=parts.hostname,
        proxy_port=parts.port,
        proxy_username=unquote(parts.username or ""),
        proxy_password=unquote(parts.password or ""),
    )
    return socket.socket(fileno=connection.detach())


async def _read_destination(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    """Answer the client's greeting, and return the name and port that it then asks for."""
    _version, method_count = await reader.readexactly(2)
    await reader.readexactly(method_count)
    writer.write(_NO_AUTHENTICATION)
    _version, _command, _reserved, kind = await reader.readexactly(4)
    if kind == _NAME:
        [length] = await reader.readexactly(1)
        name = (await reader.readexactly(length)).decode()
    else:
        packed = await reader.readexactly(4 if kind == _IPV4 else 16)
        name = str(ipaddress.ip_address(packed))
    return name.strip("[]"), int.from_bytes(await reader.readexactly(2))


def _host(name: str, port: int) -> str:
    """Return the host as a URL spells it."""
    host = f"[{name}]" if ":" in name else name
    return host if port in (80, 443) else f"{host}:{port}"


def _answer(writer: StreamWriter, code: int) -> None:
    bound_address = bytes(6)  # and port, which the browser does not need
    writer.write(bytes([5, code, 0, _IPV4]) + bound_address)


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()

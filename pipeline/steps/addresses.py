"""The address guard, which keeps a link from leading a crawl to a private address.

A request is *guarded* unless the user has named its host or given --allow-private. The guard
judges the addresses that a name resolves to, and the connection goes to those very addresses, so a
second answer from DNS cannot get round it. libcurl resolves names itself, and asks `is_public`
about each address. All other connections are opened here.
"""

from __future__ import annotations

import asyncio
import ipaddress
import socket
from typing import Any
from urllib.parse import urlsplit

import aiohappyeyeballs

from pipeline.core import urls

REFUSAL = "its address is loopback, private or link-local; --allow-private permits that"

#: The IPv6 ranges whose last 32 bits are an IPv4 address: mapped, compatible and NAT64.
_IPV4_CARRIERS = [ipaddress.IPv6Network(net) for net in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")]
#: After this many seconds the next address is tried as well, as RFC 8305 advises.
_ATTEMPT_DELAY = 0.25


class PrivateAddressError(Exception):
    """A guarded name has no public address. It is no OSError, so urllib3 lets it through."""


def is_public(text: str) -> bool:
    """Say whether a guarded request may go to this IP address."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in carrier for carrier in _IPV4_CARRIERS):
            address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        elif address.sixtofour:
            address = address.sixtofour
        elif address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def is_plainly_private(host: str) -> bool:
    """Say whether a host is private by its spelling, which is all one knows behind a proxy."""
    name = urls.name_of(host).removesuffix(".")
    if urls.is_address(name):
        return not is_public(name)
    return name == "localhost" or name.endswith(".localhost")


def connect(name: str, port: int, *, guarded: bool, timeout: float | None) -> socket.socket:
    """Try the permitted addresses of a name in turn, each for `timeout` seconds.

    Raises PrivateAddressError if none is permitted, and else the OSError of the last one.
    """
    *others, last = (sockaddr[:2] for *_, sockaddr in _resolve(name, port, guarded))
    for address in others:
        try:
            return socket.create_connection(address, timeout)
        except OSError:
            continue
    return socket.create_connection(last, timeout)


async def connect_async(name: str, port: int, *, guarded: bool, timeout: float) -> socket.socket:
    """Do as `connect` does, but race the addresses, so that a dead one costs little time."""
    permitted = await asyncio.to_thread(_resolve, name, port, guarded)
    async with asyncio.timeout(timeout):
        return await aiohappyeyeballs.start_connection(
            permitted, happy_eyeballs_delay=_ATTEMPT_DELAY
        )


def is_reachable(origin: str, *, guarded: bool, timeout: float) -> bool:
    """Say whether an origin accepts a connection at a permitted address."""
    parts = urlsplit(origin)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        connect(urls.name_of(parts.netloc), port, guarded=guarded, timeout=timeout).close()
    except (PrivateAddressError, OSError, UnicodeError):  # the last is for a label that is too long
        return False
    return True


def _resolve(name: str, port: int, guarded: bool) -> list[Any]:
    """Return the entries of `getaddrinfo` that may be connected to. There is at least one."""
    entries = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    if guarded:
        entries = [entry for entry in entries if is_public(str(entry[4][0]))]
    if not entries:
        raise PrivateAddressError
    return entries

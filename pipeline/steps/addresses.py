"""Which addresses a link may lead to without --allow-private."""

from __future__ import annotations

import ipaddress

from pipeline.core import urls

REFUSAL = "its address is loopback, private or link-local; --allow-private permits that"

# IPv6 ranges whose last 32 bits are an IPv4 address: mapped, compatible and NAT64.
_CARRIERS = [ipaddress.IPv6Network(net) for net in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")]


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in carrier for carrier in _CARRIERS):
            address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        elif address.sixtofour:
            address = address.sixtofour
        elif address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def is_plainly_private(host: str) -> bool:
    """What can be told from a host alone, which is all there is when a proxy resolves names."""
    name = urls.name_of(host).removesuffix(".")
    if urls.is_address(name):
        return not is_public(name)
    return name == "localhost" or name.endswith(".localhost")

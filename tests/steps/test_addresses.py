"""Connections go only to the addresses that the guard permits. Every name and server is fake."""

import asyncio
import contextlib
import socket

import pytest

from pipeline.steps import addresses

NAME = "site.test"


@pytest.fixture
def ends(monkeypatch):
    """Makes NAME resolve to three of our own sockets, of which the first is deemed private.

    The second refuses connections, and the third accepts them.
    """
    with contextlib.ExitStack() as stack:
        private = stack.enter_context(socket.create_server(("127.0.3.1", 0)))
        dead = stack.enter_context(socket.socket())
        dead.bind(("127.0.3.2", 0))
        living = stack.enter_context(socket.create_server(("127.0.3.3", 0)))
        ends = [each.getsockname() for each in (private, dead, living)]
        real_getaddrinfo = socket.getaddrinfo

        def getaddrinfo(name, *args, **options):
            if name == NAME:
                return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", end) for end in ends]
            if name == "unknown.test":
                raise socket.gaierror
            return real_getaddrinfo(name, *args, **options)

        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
        monkeypatch.setattr(addresses, "is_public", lambda address: address != "127.0.3.1")
        yield ends


@pytest.fixture(params=["in turn", "racing"])
def peer(request):
    """Connects to NAME, and gives the address that was reached."""

    def reach(*, guarded):
        if request.param == "racing":
            opened = asyncio.run(addresses.connect_async(NAME, 80, guarded=guarded, timeout=60))
        else:
            opened = addresses.connect(NAME, 80, guarded=guarded, timeout=60)
        with opened:
            return opened.getpeername()

    return reach


def test_a_guarded_connection_passes_over_private_and_dead_addresses(ends, peer):
    assert peer(guarded=True) == ends[2]


def test_a_dead_public_address_is_not_made_up_for_by_a_private_one(ends, peer):
    del ends[2]
    with pytest.raises(ConnectionRefusedError):
        peer(guarded=True)


def test_a_name_with_only_private_addresses_is_reached_only_unguarded(ends, peer):
    del ends[1:]
    with pytest.raises(addresses.PrivateAddressError):
        peer(guarded=True)
    assert peer(guarded=False) == ends[0]


def test_an_origin_is_reachable_if_a_permitted_address_accepts(ends):
    def is_reachable(host, guarded=True):
        return addresses.is_reachable(f"http://{host}", guarded=guarded, timeout=60)

    private, dead, living = (f"{address}:{port}" for address, port in ends)
    assert is_reachable(NAME) and is_reachable(living) and is_reachable(private, guarded=False)
    assert not any(map(is_reachable, (private, dead, "unknown.test")))

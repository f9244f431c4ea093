"""A broad crawl waits for a slow name server with many names at once."""

import contextlib
import socket
import threading

from tests.support.runs import COMMAND, QUICK, Stored
from tests.support.web import Host, page

NAMES, AT_ONCE = 100, 60
_ADDRESS_RECORD = bytes.fromhex("c00c 0001 0001 0000003c 0004 7f000001")  # 127.0.0.1


def serve_names(server, held):
    """Answer no query until `AT_ONCE` names are asked for, or none has come for 20 s."""
    waiting, is_holding = [], True
    server.settimeout(None)
    with contextlib.suppress(OSError):
        while True:
            try:
                waiting.append(server.recvfrom(512))
                server.settimeout(20)
            except TimeoutError:
                is_holding = False
            if is_holding:
                held.add(waiting[-1][0][12:].partition(b"\0")[0])
                is_holding = len(held) < AT_ONCE
            while waiting and not is_holding:
                query, peer = waiting.pop()
                question = query[12 : query.index(b"\0", 12) + 5]
                is_ipv4 = question[-3] == 1
                head = query[:2] + bytes([0x81, 0x80, 0, 1, 0, is_ipv4, 0, 0, 0, 0])
                server.sendto(head + question + _ADDRESS_RECORD * is_ipv4, peer)


def test_one_worker_resolves_many_names_at_once(network, tmp_path):
    network.add("crawler")
    site = network.call("crawler", lambda: Host({"/": page()}, address="127.0.0.1"))
    (config := tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30\n")
    held = set()
    with network.call("crawler", lambda: socket.socket(type=socket.SOCK_DGRAM)) as server:
        server.bind(("127.0.0.1", 53))
        threading.Thread(target=serve_names, args=(server, held), daemon=True).start()
        seeds = [f"http://site{n}.test:{site.port}/" for n in range(NAMES)]
        flags = [*QUICK, "--workers", 1, "--no-draw", "--timeout", 100, "--out", tmp_path / "crawl"]
        mounts = f"mount --bind {config} /etc/resolv.conf"
        assert network.start("crawler", [*COMMAND, "run", *seeds, *flags], mounts).wait(300) == 0
    assert len(held) == AT_ONCE
    assert Stored(tmp_path / "crawl").good() == set(seeds)

"""Proxies on loopback that note where they were asked to connect."""

import base64
import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Proxy(socketserver.ThreadingTCPServer):
    """An "http" or "socks5" proxy. One that `is_deaf` accepts connections and closes them."""

    daemon_threads = True

    def __init__(self, scheme, login=None, *, is_deaf=False):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.scheme, self.login, self.is_deaf = scheme, login, is_deaf
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"{scheme}://{f'{login}@' if login else ''}{self.address}"
        self.refusal = b'407 X\r\nProxy-Authenticate: Basic realm="x"'
        self.requests = []  # the host and port, and the request's first line
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with contextlib.suppress(OSError, ValueError, IndexError):
            if not self.server.is_deaf:
                self._socks() if self.server.scheme == "socks5" else self._http()

    def _http(self):
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
        login = self.server.login
        if login and base64.b64encode(login.encode()) not in head:
            ending = b"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            self.wfile.write(b"HTTP/1.1 " + self.server.refusal + ending)
            return
        url = urlsplit(head.split()[1].decode())
        request = head.replace(f"http://{url.netloc}".encode(), b"", 1) + b"\r\n"
        self._relay(socket.create_connection((url.hostname, url.port)), request)

    def _socks(self):
        read, write = self.rfile.read, self.wfile.write
        read(read(2)[1])
        write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            given = read(read(2)[1]) + b":" + read(read(1)[0])
            write(b"\x01\x00" if given.decode() == self.server.login else b"\x01\x01")
        name = socket.inet_ntoa(read(4)) if read(4)[3] == 1 else read(read(1)[0]).decode()
        site = socket.create_connection((name, int.from_bytes(read(2))))
        write(b"\x05\x00\x00\x01" + bytes(6))
        self._relay(site, self.connection.recv(1 << 16))

    def _relay(self, site, request):
        """Pass on one request without a body, and its response."""
        with site:
            if request:
                self.server.requests.append((site.getpeername(), request.split()[1].decode()))
                site.sendall(request)
                while data := site.recv(1 << 16):
                    self.wfile.write(data)

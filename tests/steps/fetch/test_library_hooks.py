"""The requests transport relies on names that its libraries do not document.

Each test fails if an upgrade takes the effect from the names that it mentions.
"""

import contextlib
import ssl
import threading

import pytest
import trustme

from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.steps.fetch.sessions import RequestsTransport
from pipeline.steps.fetch.transport import Transfer
from tests.support.web import page, reply


def get(url, *, guarded=False, proxy="", **settings):
    transfer = Transfer(url, None, max_bytes=1000, timeout=60, guarded=guarded, proxy=proxy)
    with contextlib.closing(RequestsTransport(Settings(**settings), Secrets())) as transport:
        transport.start(transfer)
        while not transport.poll(60):
            pass
    return transfer


@pytest.mark.parametrize("is_secure", [False, True])
def test_new_conn_of_urllib3_opens_every_socket(serve, tmp_path, is_secure):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    host = serve({"/": page()}, tls=context if is_secure else None, address="127.0.0.1")
    ca_file = str(tmp_path / "ca.pem")
    assert get(host.url + "/", guarded=True, ca_file=ca_file).refused
    assert not host.log
    assert get(host.url + "/", guarded=False, ca_file=ca_file).status == 200


def test_pool_classes_by_scheme_and_connection_cls_choose_our_connection(host, serve):
    url, proxy = host.url + "/%7e?", serve()  # requests alone would send "/~"
    get(url)
    get(url, proxy=proxy.url)
    assert [hit.path for hit in host.log + proxy.log] == ["/%7e?", url]


@pytest.mark.parametrize("interim", [b"100 Continue", b"102 Processing", b"103", b"199 X"])
def test_response_class_begin_and_fp_let_us_mend_a_head(host, interim):
    final = reply("body", head=b"no colon\r\nX-After: HTTP/1.1 103 X\r\n")
    host.routes = {"/": b"HTTP/1.1 " + interim + b"\r\nLink: </s.css>\r\n\r\n" + final}
    transfer = get(host.url + "/")
    assert (transfer.status, transfer.body) == (200, b"body")
    assert transfer.headers["x-after"] == "HTTP/1.1 103 X"
    assert "link" not in transfer.headers


def test_get_redirect_target_keeps_requests_from_reading_a_redirects_whole_body(host):
    ended = threading.Event()

    def unending(_):
        yield b"HTTP/1.1 302 X\r\nLocation: /a\r\n\r\n" + bytes(2000)
        ended.wait()

    host.routes = {"/": unending}
    transfer = get(host.url + "/")
    ended.set()
    assert (transfer.status, transfer.too_large, transfer.error) == (302, True, None)


def test_enforce_content_length_makes_a_short_body_an_error(host):
    host.routes = {"/": reply("x" * 100)[:-10]}
    assert "IncompleteRead" in get(host.url + "/").error

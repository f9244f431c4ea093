"""Tell the pool of proxies how a transfer has ended, and have it repeated if its proxy has failed.

A site that turns the crawl away, as with 403 or 429, has answered. It keeps its proxy.
"""

from __future__ import annotations

from pipeline.core import urls
from pipeline.core.proxies import ProxyPool, shown
from pipeline.steps.fetch.transport import Transfer

#: A proxy answers with these when it cannot reach a site. So does a site's own front server.
_GATEWAY_ERRORS = (None, 502, 504)


def judge(transfer: Transfer, pool: ProxyPool) -> None:
    site = urls.site_of(urls.host_of(transfer.url))
    number = pool.number_of(transfer.proxy)
    if _is_refused_by_proxy(transfer):
        transfer.is_proxy_broken = True
        transfer.error = f"it wants another user and password ({transfer.status})"
    if transfer.is_proxy_broken:
        reason = transfer.describe_failure()
        transfer.status, transfer.headers, transfer.set_cookies = None, {}, []
        transfer.fail(f"the proxy {shown(transfer.proxy)} has failed: {reason}", transient=True)
        transfer.needs_repeat = pool.note_broken(site, number, reason)  # the site has got nothing
    elif transfer.status not in _GATEWAY_ERRORS:
        pool.note_answer(site, number)
    elif pool.note_silence(site, number) and transfer.method in ("GET", "HEAD"):
        transfer.needs_repeat = True


def _is_refused_by_proxy(transfer: Transfer) -> bool:
    """Say whether a response is the proxy's own, and asks for its password."""
    if not (transfer.url.startswith("http:") and transfer.proxy.startswith("http")):
        return False  # what comes through a tunnel is the site's, which must not rest a proxy
    # Tinyproxy answers a wrong password with 401, as if the site wanted a login.
    is_tinyproxy = 'realm="Tinyproxy"' in transfer.headers.get("www-authenticate", "")
    return transfer.status == 407 or (transfer.status == 401 and is_tinyproxy)

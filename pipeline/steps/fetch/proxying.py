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
    if transfer.status == 407:
        transfer.is_proxy_broken = True
        transfer.error = "it wants another user and password (407)"
    if transfer.is_proxy_broken:
        reason = transfer.describe_failure()
        transfer.status, transfer.headers, transfer.set_cookies = None, {}, []
        transfer.fail(f"the proxy {shown(transfer.proxy)} has failed: {reason}", transient=True)
        transfer.needs_repeat = pool.note_broken(site, number, reason)  # the site has got nothing
    elif transfer.status not in _GATEWAY_ERRORS:
        pool.note_answer(site, number)
    elif pool.note_silence(site, number) and transfer.method in ("GET", "HEAD"):
        transfer.needs_repeat = True

"""Bind the user's headers, passwords and session to the seeds' origins and their https twins."""

from __future__ import annotations

import dataclasses
from http.cookiejar import Cookie
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.core import urls
from pipeline.core.errors import InputError
from pipeline.core.handlers import Handlers
from pipeline.core.messages import Headers
from pipeline.core.rules import HandlerCode, Orders, Rules, WorkerSetup
from pipeline.core.secrets import Secrets
from pipeline.core.seeds import Seed
from pipeline.core.settings import parse_headers
from pipeline.run.plan import Plan
from pipeline.steps.fetch import cookies

if TYPE_CHECKING:
    import requests

#: A session's defaults, which the transports set better.
_NOT_FROM_SESSION = ("Accept-Encoding", "Connection", "User-Agent")


def make_setup(
    plan: Plan, stored_seeds: list[str], orders: Orders, session: requests.Session | None
) -> WorkerSetup:
    """Gather what the workers need, with each secret bound to the origins that it is for."""
    handlers = plan.handlers or Handlers()
    # Secrets typed beside some seeds are not for the other seeds that the folder holds.
    seeds = plan.seeds or list(map(Seed, stored_seeds))
    given = (_headers_of(session) if session else {}) | parse_headers(plan.settings.header)
    headers = _headers_by_origin(seeds, given)
    session_origins = frozenset(headers)
    for place, own in handlers._secrets.items():
        headers[place] = headers.get(place, {}) | own
    secrets = Secrets(
        headers={place: _without_cookie(own) for place, own in headers.items()},
        cookies=[*_session_cookies(session, seeds), *_header_cookies(headers)],
        session=pickled(session) if session else None,
        session_origins=session_origins,
    )
    code = HandlerCode(plan.packed_handlers, secrets.words()) if plan.packed_handlers else None
    seed_urls = [*stored_seeds, *(seed.url for seed in plan.seeds)]
    rules = Rules(
        settings=dataclasses.replace(plan.settings, header=()),
        seed_hosts=frozenset(map(urls.host_of, seed_urls)),
        orders=orders,
        hosts=dict(handlers._hosts),
        # A handler's task may log in too.
        has_login=secrets.has_login() or plan.logs_in or code is not None,
        renews_login=plan.logs_in,
        login_urls=frozenset(filter(None, [plan.settings.login])),
        has_handlers=code is not None,
        statuses=dict(handlers._statuses),
    )
    certificates = Path(plan.settings.ca_file).read_bytes() if plan.settings.ca_file else None
    return WorkerSetup(rules, secrets, code, certificates)


def _headers_by_origin(seeds: list[Seed], given: Headers) -> dict[str, Headers]:
    """Return the headers for each seed's origin, and for https on the same host.

    A password that was typed for an origin wins over one that an http seed passes on to it.
    """
    twins = [(f"https://{urls.host_of(seed.url)}", seed) for seed in seeds]
    origins = [(urls.origin_of(seed.url), seed) for seed in seeds]
    headers = {origin: given for origin, _ in [*twins, *origins]}
    for origin, seed in [*twins, *origins]:
        if seed.authorization:
            headers[origin] = given | {"Authorization": seed.authorization}
    return headers


def _without_cookie(headers: Headers) -> Headers:
    return {name: value for name, value in headers.items() if name != "Cookie"}


def _header_cookies(secrets: dict[str, Headers]) -> list[Cookie]:
    """Turn Cookie headers into cookies, so that a site can renew them and its scripts see them."""
    headers = {place: own["Cookie"] for place, own in secrets.items() if "Cookie" in own}
    given = []
    for place, header in headers.items():
        # A cookie for http also goes to https.
        if not (place.startswith("https:") and headers.get(f"http:{place[6:]}") == header):
            given += cookies.given_cookies(header, f"{place}/")
    return given


def _session_cookies(session: requests.Session | None, seeds: list[Seed]) -> list[Cookie]:
    """Return a session's cookies. One without a domain is for each of the seeds' origins."""
    origins = list(dict.fromkeys(urls.origin_of(seed.url) for seed in seeds))
    jar = list(session.cookies) if session else []
    with_domain = [cookie for cookie in jar if cookie.domain]
    return with_domain + [
        cookies.for_host(cookie, f"{origin}/")
        for cookie in jar
        if not cookie.domain
        for origin in origins
    ]


def _headers_of(session: requests.Session) -> Headers:
    headers = {
        name.title(): value.decode("latin-1") if isinstance(value, bytes) else value
        for name, value in session.headers.items()
        if value and name.title() not in _NOT_FROM_SESSION and (name, value) != ("Accept", "*/*")
    }
    return headers


def pickled(session: requests.Session) -> bytes:
    """Return a session as it travels to the workers, or raise InputError if it cannot."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(session))
    except Exception as error:  # pickling runs the user's code
        raise InputError(f"the session cannot be sent to the workers: {error}") from None

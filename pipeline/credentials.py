"""Which origins get the user's headers, passwords and session: the seeds', and no other."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline import urls
from pipeline.errors import InputError
from pipeline.handlers import Handlers
from pipeline.model import Headers, Orders, Rules
from pipeline.plan import Plan
from pipeline.seeds import Seed
from pipeline.settings import parse_headers

if TYPE_CHECKING:
    import requests

#: A session's defaults, which the transports set better.
_NOT_FROM_SESSION = ("Accept-Encoding", "Connection", "User-Agent")


def make_rules(
    plan: Plan, stored_seeds: list[str], orders: Orders, session: requests.Session | None
) -> Rules:
    headers = (_headers_of(session) if session else {}) | parse_headers(plan.settings.header)
    secrets: dict[str, Headers] = {}
    # Secrets typed beside some seeds are not for the other seeds that the folder holds.
    for seed in plan.seeds or map(Seed, stored_seeds):
        own = headers | {"Authorization": seed.authorization} if seed.authorization else headers
        for origin in (urls.origin_of(seed.url), f"https://{urls.host_of(seed.url)}"):
            if seed.authorization or origin not in secrets:
                secrets[origin] = own
    hosts = frozenset(map(urls.host_of, [*stored_seeds, *(seed.url for seed in plan.seeds)]))
    certificates = Path(plan.settings.ca_file).read_bytes() if plan.settings.ca_file else None
    session_origins, handlers = frozenset(secrets), plan.handlers or Handlers()
    for origin, own in handlers._secrets.items():
        secrets[origin] = secrets.get(origin, {}) | own
    return Rules(
        plan.settings,
        hosts,
        secrets,
        orders,
        session=_pickled(session) if session else None,
        certificates=certificates,
        session_origins=session_origins,
        hosts=dict(handlers._hosts),
        handlers=plan.packed_handlers,
        statuses=dict(handlers._statuses),
    )


def _headers_of(session: requests.Session) -> Headers:
    headers = {
        name.title(): value.decode("latin-1") if isinstance(value, bytes) else value
        for name, value in session.headers.items()
        if value and name.title() not in _NOT_FROM_SESSION and (name, value) != ("Accept", "*/*")
    }
    return headers


def _pickled(session: requests.Session) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(session))
    except Exception as error:  # pickling runs the user's code
        raise InputError(f"the session cannot be sent to the workers: {error}") from None

"""How a crawl logs in, and the session that it gets by that. None of it is stored or printed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from pipeline.core.actions import Action

#: The items of one origin's "localStorage" and "sessionStorage", under those two names.
WebStorage = dict[str, dict[str, str]]


class LoginError(Exception):
    """The crawl cannot log in. The message says why, as a clause, and holds no secret."""


@dataclass(frozen=True, repr=False)
class Login:
    """What an `on_login` hook returns: steps to take in the browser, or a session, or both.

    Parameters
    ----------
    url
        The page to open in the browser. Its cookies and web storage become the crawl's.
    actions
        What to do there. Without any, its form is filled in with `user` and `password`.
    cookies, headers, local_storage
        Names and values for the seeds' hosts, such as a token that you have got from an API.

    Examples
    --------
    >>> login = Login(headers={"Authorization": "Bearer 4f2a"})
    """

    url: str | None = None
    _: KW_ONLY
    actions: Sequence[Action] = ()
    user: str = ""
    password: str = ""
    cookies: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    local_storage: Mapping[str, str] = field(default_factory=dict)


class SetCookie(NamedTuple):
    """A cookie, as the Set-Cookie header with which `url` would have set it."""

    url: str
    line: str

    def __repr__(self) -> str:
        return f"<a cookie for {self.url}>"


@dataclass(frozen=True, repr=False)
class SiteSession:
    """What a site knows a user by, or the part of that which has changed."""

    cookies: list[SetCookie] = field(default_factory=list)
    storage: dict[str, WebStorage] = field(default_factory=dict)  # by origin
    headers: dict[str, dict[str, str]] = field(default_factory=dict)  # by origin


class Denial(NamedTuple):
    """A sign in a response or a render that the site does not take the crawl for logged in."""

    reason: str
    #: Whether the page asks for a login. Otherwise it may only be closed to this user.
    asks_for_login: bool = True
    calls: str = ""  # a digest of the API calls that were refused, if that is the sign

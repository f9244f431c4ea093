"""Turn --login, --cookies and the `on_login` hook into what the driver logs in with."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from pipeline.core import urls
from pipeline.core.errors import InputError
from pipeline.core.handlers import Fail, Handlers
from pipeline.core.logins import Login, LoginError, SetCookie, SiteSession
from pipeline.core.secrets import redact
from pipeline.core.seeds import parse_seed
from pipeline.core.settings import Settings, parse_headers, parse_values
from pipeline.core.usercode import describe
from pipeline.run.cookie_files import read_cookie_file
from pipeline.steps.handling.effects import check_actions

_VARIABLES = ("WAVECRAWL_USER", "WAVECRAWL_PASSWORD")


def check(settings: Settings, handlers: Handlers | None, seed_urls: list[str]) -> None:
    """Raise InputError for a login that cannot work, before anything is started or changed."""
    if settings.login and handlers and "login" in handlers._hooks:
        raise InputError("give either --login or an on_login hook; --unset login lifts the first")
    lacking = [name for name in _VARIABLES if not os.environ.get(name)]
    if settings.login and lacking:
        raise InputError(f"--login needs {' and '.join(lacking)} in the environment")
    if settings.cookies:
        read_cookie_file(settings.cookies, seed_urls)


class LoginSources:
    """Gives each login of a run. With --cookies, the first is from that file.

    A later one is from --login or the hook or, without those, from the file as it is by then.
    """

    def __init__(self, settings: Settings, handlers: Handlers | None, seed_urls: list[str]) -> None:
        self._settings = settings
        self._hook: Callable[[], object] | None = handlers._hooks.get("login") if handlers else None
        self._seed_urls = [*seed_urls, *filter(None, [settings.login])]
        self._origins = list(dict.fromkeys(map(urls.origin_of, seed_urls)))
        self._user, self._password = (os.environ.get(name, "") for name in _VARIABLES)
        self._is_first = True

    def __call__(self) -> tuple[SiteSession, Login | None]:
        settings = self._settings
        is_first, self._is_first = self._is_first, False
        try:
            if settings.cookies and (is_first or not (settings.login or self._hook)):
                return read_cookie_file(settings.cookies, self._seed_urls), None
            if self._hook is None:
                return SiteSession(), Login(
                    settings.login, user=self._user, password=self._password
                )
            return self._split(self._hook())
        except (InputError, Fail) as error:
            reason = str(error)
        except BaseException as error:
            reason = f"the on_login hook failed: {describe(error)}"
        raise LoginError(redact(reason, filter(None, [self._password])))

    def _split(self, login: object) -> tuple[SiteSession, Login | None]:
        """Check what the hook has returned, and take the session apart from the browser's part."""
        if not isinstance(login, Login):
            raise InputError(f"an on_login hook returns a Login, not {type(login).__name__}")
        check_actions(login.actions)
        for values in (login.cookies, login.headers, login.local_storage):
            if not isinstance(values, Mapping) or not all(
                isinstance(v, str) for v in values.values()
            ):
                raise InputError("a Login's cookies, headers and local_storage are dicts of text")
        if login.url and not (login.actions or login.password):
            raise InputError("a Login with a URL needs actions, or a user and a password")
        headers = parse_headers(
            parse_values({"header": login.headers}, lambda _: "a Login's header")["header"]
        )
        if "Cookie" in headers:
            raise InputError("give a Login's cookies as cookies=, not as a header")
        session = SiteSession(
            cookies=[
                SetCookie(
                    f"{origin}/",
                    f"{name}={value}; Path=/{'; Secure' if origin.startswith('https') else ''}",
                )
                for origin in self._origins
                for name, value in login.cookies.items()
            ],
            storage={
                origin: {"localStorage": dict(login.local_storage)} for origin in self._origins
            },
            headers={
                each: headers
                for origin in (self._origins if headers else ())
                for each in (origin, f"https://{urls.host_of(origin)}")
            },
        )
        return session, replace(login, url=parse_seed(login.url).url) if login.url else None

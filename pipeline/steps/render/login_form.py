"""Log in with the browser: fill in the form at a URL, or take the steps that the user has given."""

from __future__ import annotations

import asyncio
import time

from pipeline.core import urls
from pipeline.core.logins import Login, LoginError, SiteSession
from pipeline.core.messages import Document
from pipeline.steps import browser_cookies
from pipeline.steps.denials import LOGIN_LABEL
from pipeline.steps.extract.markup import tidy
from pipeline.steps.render import scripts
from pipeline.steps.render.controls import ActionError, PageControls
from pipeline.steps.render.devtools import Message, ProtocolError
from pipeline.steps.render.frames import Page
from pipeline.steps.render.live_page import LivePage, PageError, Visit
from pipeline.steps.render.tab import Tab
from pipeline.steps.render.traffic import Traffic

_POLL_SECONDS = 0.2


async def log_in(tab: Tab, login: Login) -> SiteSession:
    """Return the session that a new tab has after the login, or raise LoginError."""
    url = str(login.url)
    page = Page(Document(0, url, {}, b""), "utf-8", Traffic(url))
    page.is_supplied = True  # the browser fetches this page itself
    page.obeys_robots = False
    async with tab.showing(page, Visit()) as live:
        controls = PageControls(live)
        try:
            async with asyncio.timeout(2 * live.timeout):
                await tab.open_page(live)
                await controls.rest()
                if login.actions:
                    await controls.run(login.actions)
                else:
                    await _fill_in(live, controls, login)
                last_url = urls.absolute(await live.evaluate_apart("location.href")) or url
                storage = {urls.origin_of(last_url): await live.web_storage()}
                cookies = await tab.all_cookies()
        except TimeoutError:
            raise LoginError(f"{url} took more than {2 * live.timeout:g} s") from None
        except (ActionError, PageError) as error:
            raise LoginError(f"at {url}, {error}") from None
    return SiteSession([browser_cookies.from_browser(each, last_url) for each in cookies], storage)


async def _fill_in(live: LivePage, controls: PageControls, login: Login) -> None:
    """Fill in a form of one or two steps. The password is sent once, so no account gets locked."""
    form = await _look(live)
    if not {"user", "password"} & set(form["parts"]) and "opener" in form["parts"]:
        await controls.click(_part("opener"))
    form = await _await_form(live, "user", "password")
    if "user" in form["parts"]:
        await controls.fill(_part("user"), login.user)
        form = await _look(live)
        if "password" not in form["parts"]:
            await _submit(controls, form, "user")
            form = await _await_form(live, "password")
    if str(login.url).startswith("https:") and not form["url"].startswith("https:"):
        raise LoginError(f"{login.url} leads to a form without TLS, which gets no password")
    await controls.fill(_part("password"), login.password)
    await _submit(controls, await _look(live), "password")

    deadline = time.monotonic() + live.settle_seconds
    while "password" in (form := await _look(live))["parts"]:
        if time.monotonic() > deadline:
            raise LoginError(f"{login.url} did not accept the user and password{_quote(form)}")
        await asyncio.sleep(_POLL_SECONDS)
    await controls.rest()


async def _submit(controls: PageControls, form: Message, field: str) -> None:
    if "submit" in form["parts"]:
        await controls.click(_part("submit"))
    else:
        await controls.press("Enter", _part(field))


async def _await_form(live: LivePage, *fields: str) -> Message:
    """Return the form once it has one of these fields."""
    deadline = time.monotonic() + live.settle_seconds
    while set(fields).isdisjoint((form := await _look(live))["parts"]):
        if time.monotonic() > deadline:
            place = form["url"].partition("?")[0]
            remedy = "give the URL of the form, or write an on_login hook"
            raise LoginError(f"{place} shows no password field{_quote(form)}; {remedy}")
        await asyncio.sleep(_POLL_SECONDS)
    return form


async def _look(live: LivePage) -> Message:
    expression = scripts.call("login_form", {"loginLabel": LOGIN_LABEL})
    try:
        form: Message = await live.evaluate_apart(expression)
    except ProtocolError:  # the page has navigated by itself
        await live.settle()
        form = await live.evaluate_apart(expression)
    return form


def _part(name: str) -> str:
    return f"[data-wavecrawl-login={name}]"


def _quote(form: Message) -> str:
    return f' (it says "{tidy(form["complaint"])}")' if form["complaint"] else ""

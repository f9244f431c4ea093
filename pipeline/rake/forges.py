"""GitHub and GitLab: a repository's owner and contributors, and people's profiles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pipeline import Page, Record, Skip, Task
from pipeline.rake import ids
from pipeline.rake.effects import Effects, answer, ask, describe, fault, items, next_page, role

_PEOPLE_DAYS, _CONTRIBUTOR_DAYS = 30, 7


@dataclass(frozen=True)
class Forges:
    github: str
    gitlab: str
    is_known_to_gitlab: bool  # it shows members and full profiles only with a token

    def repository(self, repository: str) -> Effects:
        about, path = {"type": "repo-owner", "repoURL": repository}, repository.split("/", 3)[3]
        yield Record("repos", {"id": repository}, key="id")
        if ids.is_on(ids.GITHUB, repository):
            yield ask(f"{self.github}/repos/{path}", "github_repository", about, _PEOPLE_DAYS)
        elif ids.is_on(ids.GITLAB, repository):
            url = f"{self.gitlab}/projects/{quote(path, safe='')}"
            yield ask(url, "gitlab_project", about, _PEOPLE_DAYS)
        else:
            yield fault(about, "only repositories on GitHub and GitLab are read")

    def profile(self, person: str) -> Effects:
        about, login = {"type": "person", "url": person}, quote(person.split("/", 3)[-1], safe="")
        if person.startswith(ids.GITHUB):
            yield ask(f"{self.github}/users/{login}", "github_user", about, _PEOPLE_DAYS)
        elif person.startswith(ids.GITLAB):
            yield ask(f"{self.gitlab}/users?username={login}", "gitlab_users", about, _PEOPLE_DAYS)

    def github_repository(self, page: Page) -> Effects:
        """It may have moved, so its owner and path are taken from the response."""
        found = answer(page, dict)
        yield from self._github_account(page, found.get("owner") or {}, "owner")
        path = found.get("full_name") or page.task.data["repoURL"].split("/", 3)[3]
        yield _contributors(page, f"{self.github}/repos/{quote(path)}/contributors", "github")

    def github_contributors(self, page: Page) -> Effects:
        for account in items(page):
            yield from self._github_account(page, account, "contributor")
        yield from next_page(page)

    def github_user(self, page: Page) -> Effects:
        user, person = answer(page, dict), page.task.data["url"]
        same = ("name", "email", "company", "location", "html_url", "avatar_url")
        fields = ids.texts(user, *same, description="bio", github_type="type")
        if twitter := user.get("twitter_username"):
            fields["twitter_url"] = f"https://twitter.com/{twitter}"
        yield describe(person, fields | {"github_url": person}, by_service=True)

    def gitlab_project(self, page: Page) -> Effects:
        found = answer(page, dict)
        space = found.get("namespace") or {}
        path = space.get("full_path") or space.get("path")
        if found.get("owner") or space.get("kind") == "user":
            owner = found.get("owner") or space | {"username": path}
            yield from self._gitlab_account(page, owner, "owner")
        elif path:
            group = ids.GITLAB + path
            yield role(page.task.data["repoURL"], group, "owner")
            yield describe(group, _gitlab_fields(space, group))
            url = f"{self.gitlab}/groups/{quote(path, safe='')}?with_projects=false"
            yield ask(url, "gitlab_profile", {"type": "group", "url": group}, _PEOPLE_DAYS)
        project = f"{self.gitlab}/projects/{quote(str(found['id']), safe='')}"
        listing = "members/all" if self.is_known_to_gitlab else "repository/contributors"
        yield _contributors(page, f"{project}/{listing}", "gitlab")

    def gitlab_contributors(self, page: Page) -> Effects:
        for item in items(page):
            if "username" in item:
                yield from self._gitlab_account(page, item, "contributor")
            elif person := ids.person_id(fields := ids.texts(item, "name", "email")):
                yield role(page.task.data["repoURL"], person, "contributor")
                yield describe(person, fields)
        yield from next_page(page)

    def gitlab_users(self, page: Page) -> Effects:
        if not (users := items(page)):
            raise Skip("GitLab has no user of that name")
        person = page.task.data["url"]
        yield describe(person, _gitlab_fields(users[0], person))
        if self.is_known_to_gitlab:
            url, about = (
                f"{self.gitlab}/users/{int(users[0]['id'])}",
                {"type": "profile", "url": person},
            )
            yield ask(url, "gitlab_profile", about, _PEOPLE_DAYS)

    def gitlab_profile(self, page: Page) -> Effects:
        person = page.task.data["url"]
        yield describe(person, _gitlab_fields(answer(page, dict), person), by_service=True)

    def _github_account(self, page: Page, account: dict[str, Any], tag: str) -> Effects:
        if login := account.get("login"):
            yield role(page.task.data["repoURL"], person := ids.GITHUB + login, tag)
            yield describe(person, ids.texts(account, "avatar_url") | {"github_url": person})
            yield from self.profile(person)

    def _gitlab_account(self, page: Page, account: dict[str, Any], tag: str) -> Effects:
        yield role(page.task.data["repoURL"], person := ids.GITLAB + account["username"], tag)
        yield describe(person, _gitlab_fields(account, person))
        yield from self.profile(person)


def _contributors(page: Page, url: str, forge: str) -> Task:
    about = page.task.data | {"type": "repo-contributors"}
    return ask(f"{url}?per_page=100", f"{forge}_contributors", about, _CONTRIBUTOR_DAYS)


def _gitlab_fields(source: dict[str, Any], person: str) -> ids.Person:
    same = ("name", "description", "location", "avatar_url")
    fields = ids.texts(
        source, *same, html_url="web_url", email="public_email", company="organization"
    )
    return (
        fields
        | ids.texts(source, description="bio", html_url="website_url")
        | {"gitlab_url": person}
    )

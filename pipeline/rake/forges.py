"""These handlers read a repository's owner and contributors, and profiles, on GitHub and GitLab."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pipeline import Page, Record, Skip, Task
from pipeline.rake import ids
from pipeline.rake.effects import (
    Effects,
    error_record,
    make_task,
    next_page,
    person_record,
    read_json,
    read_objects,
    role_record,
)

#: A cached response is used for this many days.
_PEOPLE_DAYS = 30
_CONTRIBUTOR_DAYS = 7


@dataclass(frozen=True)
class Forges:
    """The handlers for GitHub and GitLab, with the addresses of their APIs."""

    github: str
    gitlab: str
    has_gitlab_token: bool  # GitLab shows members and full profiles only with a token

    def handlers(self) -> list[Callable[[Page], Effects]]:
        """Return the methods that are handlers. Tasks refer to each by the method's name."""
        return [
            self.github_repository,
            self.github_contributors,
            self.github_user,
            self.gitlab_project,
            self.gitlab_contributors,
            self.gitlab_users,
            self.gitlab_profile,
        ]

    def repository(self, repository: str) -> Effects:
        """Yield a repository's record, and the task that finds its owner and contributors."""
        about = {"type": "repo-owner", "repoURL": repository}
        yield Record("repos", {"id": repository}, key="id")
        if ids.is_on(ids.GITHUB, repository):
            yield make_task(self.url_of(repository), "github_repository", about, _PEOPLE_DAYS)
        elif ids.is_on(ids.GITLAB, repository):
            yield make_task(self.url_of(repository), "gitlab_project", about, _PEOPLE_DAYS)
        else:
            yield error_record(about, "only repositories on GitHub and GitLab are read")

    def url_of(self, repository: str) -> str:
        """Return the API's URL for a repository that is on GitHub or GitLab."""
        path = repository.split("/", 3)[3]
        if ids.is_on(ids.GITHUB, repository):
            return f"{self.github}/repos/{path}"
        return f"{self.gitlab}/projects/{quote(path, safe='')}"

    def url_of_file(self, repository: str, path: str) -> str:
        """Return the URL for a file on the default branch. Its `content` comes in Base64."""
        if ids.is_on(ids.GITHUB, repository):
            return f"{self.url_of(repository)}/contents/{quote(path)}"
        return f"{self.url_of(repository)}/repository/files/{quote(path, safe='')}?ref=HEAD"

    def profile(self, person: str) -> Effects:
        """Yield the task that reads a person's profile, if that is on GitHub or GitLab."""
        about = {"type": "person", "url": person}
        login = quote(person.split("/", 3)[-1], safe="")
        if person.startswith(ids.GITHUB):
            yield make_task(f"{self.github}/users/{login}", "github_user", about, _PEOPLE_DAYS)
        elif person.startswith(ids.GITLAB):
            yield make_task(
                f"{self.gitlab}/users?username={login}", "gitlab_users", about, _PEOPLE_DAYS
            )

    def github_repository(self, page: Page) -> Effects:
        """Take a repository's owner and path from the response, since it may have moved."""
        found = read_json(page, dict)
        yield from self._github_account(page, found.get("owner") or {}, "owner")
        path = found.get("full_name") or page.task.data["repoURL"].split("/", 3)[3]
        yield _contributors(page, f"{self.github}/repos/{quote(path)}/contributors", "github")

    def github_contributors(self, page: Page) -> Effects:
        for account in read_objects(page):
            yield from self._github_account(page, account, "contributor")
        yield from next_page(page)

    def github_user(self, page: Page) -> Effects:
        user = read_json(page, dict)
        person = page.task.data["url"]
        same_names = ("name", "email", "company", "location", "html_url", "avatar_url")
        fields = ids.texts(user, *same_names, description="bio", github_type="type")
        if twitter := user.get("twitter_username"):
            fields["twitter_url"] = f"https://twitter.com/{twitter}"
        yield person_record(person, fields | {"github_url": person}, by_service=True)

    def gitlab_project(self, page: Page) -> Effects:
        found = read_json(page, dict)
        namespace = found.get("namespace") or {}
        path = namespace.get("full_path") or namespace.get("path")
        if found.get("owner") or namespace.get("kind") == "user":
            owner = found.get("owner") or namespace | {"username": path}
            yield from self._gitlab_account(page, owner, "owner")
        elif path:
            group = ids.GITLAB + path
            yield role_record(page.task.data["repoURL"], group, "owner")
            yield person_record(group, _gitlab_fields(namespace, group))
            url = f"{self.gitlab}/groups/{quote(path, safe='')}?with_projects=false"
            yield make_task(url, "gitlab_profile", {"type": "group", "url": group}, _PEOPLE_DAYS)
        project = f"{self.gitlab}/projects/{quote(str(found['id']), safe='')}"
        listing = "members/all" if self.has_gitlab_token else "repository/contributors"
        yield _contributors(page, f"{project}/{listing}", "gitlab")

    def gitlab_contributors(self, page: Page) -> Effects:
        for item in read_objects(page):
            if ids.is_bot(item):
                continue
            if "username" in item:
                yield from self._gitlab_account(page, item, "contributor")
                continue
            fields = ids.texts(item, "name", "email")  # an author of commits has no account
            if person := ids.person_id(fields):
                yield role_record(page.task.data["repoURL"], person, "contributor")
                yield person_record(person, fields)
        yield from next_page(page)

    def gitlab_users(self, page: Page) -> Effects:
        users = read_objects(page)
        if not users:
            raise Skip("GitLab has no user of that name")
        person = page.task.data["url"]
        yield person_record(person, _gitlab_fields(users[0], person))
        if self.has_gitlab_token:
            url = f"{self.gitlab}/users/{int(users[0]['id'])}"
            about = {"type": "profile", "url": person}
            yield make_task(url, "gitlab_profile", about, _PEOPLE_DAYS)

    def gitlab_profile(self, page: Page) -> Effects:
        person = page.task.data["url"]
        yield person_record(person, _gitlab_fields(read_json(page, dict), person), by_service=True)

    def _github_account(self, page: Page, account: dict[str, Any], tag: str) -> Effects:
        login = account.get("login")
        if login and not ids.is_bot(account):
            person = ids.GITHUB + login
            yield role_record(page.task.data["repoURL"], person, tag)
            yield person_record(person, ids.texts(account, "avatar_url") | {"github_url": person})
            yield from self.profile(person)

    def _gitlab_account(self, page: Page, account: dict[str, Any], tag: str) -> Effects:
        person = ids.GITLAB + account["username"]
        yield role_record(page.task.data["repoURL"], person, tag)
        yield person_record(person, _gitlab_fields(account, person))
        yield from self.profile(person)


def _contributors(page: Page, url: str, forge: str) -> Task:
    about = page.task.data | {"type": "repo-contributors"}
    return make_task(f"{url}?per_page=100", f"{forge}_contributors", about, _CONTRIBUTOR_DAYS)


def _gitlab_fields(source: dict[str, Any], person: str) -> ids.Person:
    same_names = ("name", "description", "location", "avatar_url")
    fields = ids.texts(
        source, *same_names, html_url="web_url", email="public_email", company="organization"
    )
    return (
        fields
        | ids.texts(source, description="bio", html_url="website_url")
        | {"gitlab_url": person}
    )

"""This module turns rake's flags into the addresses of its services, and declares their hosts.

A token is sent only to URLs below its own service's address, and addresses that overlap are
refused. The addresses that the handlers get hold no password, so no task or record stores one.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from argparse import Namespace
from importlib import metadata
from typing import Any

from pipeline import Handlers, InputError
from pipeline.rake.forges import Forges
from pipeline.rake.packages import Packages

#: How many seconds to wait after a rate limit that names no time. GitHub asks for a minute.
_COOLDOWN = 2
_GITHUB_COOLDOWN = 60


def declare_services(flags: Namespace, handlers: Handlers) -> Packages:
    """Declare each service's host to `handlers`, and return the object that reads the services."""

    def declare(flag: str, url: str, headers: dict[str, str] | None = None, **pace: float) -> str:
        """Declare one service, and return its address without a user name or password."""
        try:
            if not re.fullmatch(r"(?i)https?://[^?#\s]+", url):
                raise InputError("it must look like https://host/path")
            options: dict[str, Any] = {"cooldown": _COOLDOWN} | pace
            handlers.host(url, robots=False, headers=headers, **options)
        except InputError as error:
            raise InputError(f"{flag} is unusable: {error}") from None
        return re.sub(r"//[^/]*@", "//", url, count=1).rstrip("/")

    given = {"": flags.registry} if flags.registry else _npm_registries()
    registries = {scope: declare("--registry", url) for scope, url in given.items()}
    dependents = declare("--dependents-api", flags.dependents_api, _contact(flags.contact))

    gitlab_token = _token("gitlab", flags.gitlab)
    gitlab_headers = {"Private-Token": gitlab_token} if gitlab_token else None
    gitlab = declare("--gitlab-api", flags.gitlab_api, gitlab_headers)

    github_token = _token("github", flags.github)
    github_headers = {"Authorization": f"Bearer {github_token}"} if github_token else {}
    github = declare(
        "--github-api",
        flags.github_api,
        github_headers,
        cooldown=_GITHUB_COOLDOWN,
        delay=60 / flags.github_rate,
    )

    shares_github = _covers_any(github, [*registries.values(), dependents, gitlab])
    # GitLab's own npm registry lies below its API, and may have its token.
    shares_gitlab = _covers_any(gitlab, [dependents, github]) or gitlab in registries.values()
    if (github_token and shares_github) or (gitlab_token and shares_gitlab):
        raise InputError("two services have one address, so a token would go to both")
    if not (github_token or flags.quiet):
        print(
            "Without --github or GITHUB_TOKEN, GitHub allows 60 requests an hour.", file=sys.stderr
        )
    forges = Forges(github, gitlab, has_gitlab_token=bool(gitlab_token))
    guarded = frozenset(scope for scope, url in given.items() if re.search("//[^/]*@", url))
    return Packages(registries, dependents, forges, guarded, flags.share_names)


def _contact(address: str | None) -> dict[str, str] | None:
    """Return the header by which ecosyste.ms gives a client its better service."""
    if address is None:
        return None
    address = address.strip().removeprefix("mailto:")
    if not re.fullmatch(r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+", address, re.ASCII):
        raise InputError("--contact must be an email address, such as you@example.org")
    return {"User-Agent": f"Wavecrawl/{metadata.version('wavecrawl')} (mailto:{address})"}


def _covers_any(address: str, others: list[str]) -> bool:
    """Say whether one of the other addresses is this one, or lies below it."""
    return any(f"{other}/".startswith(f"{address}/") for other in others)


def _token(service: str, given: str | None) -> str:
    """Return the token from the service's flag, else from the environment, else an empty one."""
    token = (os.environ.get(f"{service.upper()}_TOKEN", "") if given is None else given).strip()
    if not re.fullmatch("[!-~]*", token):
        raise InputError(f"the token of --{service} has a space or a character outside ASCII")
    return token


def _npm_registries() -> dict[str, str]:
    """Return the registries that npm is set up with, by scope. The default one has the scope ""."""
    command = ["npm", "config", "list", "--json", "--no-update-notifier"]
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=60)
        config = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        raise InputError(
            "npm does not tell its registry; install npm, or give --registry"
        ) from None
    return {
        name.removesuffix("registry").removesuffix(":"): url
        for name, url in config.items()
        if re.fullmatch(r"(@.+:)?registry", name)
    }

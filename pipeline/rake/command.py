"""`rake`: from its flags to a crawl with handlers."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pipeline
from pipeline import Crawl, Fail, Handlers, InputError
from pipeline.rake import blessed
from pipeline.rake.effects import REFUSALS
from pipeline.rake.forges import Forges
from pipeline.rake.output import Output
from pipeline.rake.packages import Packages
from pipeline.rake.results import Results

#: Seconds to wait after a limit that names no time. GitHub asks for a minute.
_COOLDOWN, _GITHUB_COOLDOWN = 2, 60
#: The document of a package with thousands of versions has tens of megabytes.
_FIXED: dict[str, Any] = {
    "delay": 0,
    "timeout": 120,
    "max_bytes": "500MB",
    "bodies": False,
    "render": "none",
    "draw": False,
}


def rake(flags: Namespace, where: dict[str, Any]) -> None:
    """`where` are the crawl's settings that say where it runs."""
    entries = blessed.read(os.path.expanduser(flags.blessed))
    output = Output(flags.out, is_history=flags.out_mode == "history")
    if Path(flags.out).resolve().is_relative_to(Path(flags.state).resolve()):
        raise InputError("--out must lie outside --state")
    handlers = Handlers()
    packages = _services(flags, handlers)
    for owner, names in (
        (packages, "blessed_repository repository_packages document lookup dependents"),
        (packages.forges, "github_repository github_contributors github_user"),
        (packages.forges, "gitlab_project gitlab_contributors gitlab_users gitlab_profile"),
    ):
        for name in names.split():
            handlers.on(name, statuses=REFUSALS)(getattr(owner, name))
    handlers.on_start(lambda: map(packages.seed, entries))
    said: list[str] = []
    handlers.on_end(lambda crawl: said.extend(_export(crawl, output, flags)))
    try:
        pipeline.crawl(
            handlers=handlers,
            out=flags.state,
            out_mode="last" if flags.skip_restart and not flags.force_restart else "history",
            restart=flags.force_restart,
            retry_failed=flags.retry,
            cache=flags.cache,
            prefer_cache=flags.prefer_cache,
            concurrency=flags.concurrency,
            per_host=flags.concurrency,
            retries=flags.max_retries,
            max_depth=flags.max_depth,
            quiet=flags.quiet,
            **_FIXED | where,
        )
    except pipeline.WavecrawlError as error:
        raise type(error)(re.sub(r"(give|another) --out", r"\1 --state", str(error))) from error
    if not flags.quiet:
        print(
            *(line if line.isprintable() else repr(line) for line in said),
            sep="\n",
            file=sys.stderr,
        )


def _services(flags: Namespace, handlers: Handlers) -> Packages:
    def declare(
        flag: str, url: str, headers: dict[str, str] | None = None, cooldown: float = _COOLDOWN
    ) -> str:
        """Returns the address without its password."""
        try:
            if not re.fullmatch(r"(?i)https?://[^?#\s]+", url):
                raise InputError("it must look like https://host/path")
            handlers.host(url, robots=False, cooldown=cooldown, headers=headers)
        except InputError as error:
            raise InputError(f"{flag} is unusable: {error}") from None
        return re.sub(r"//[^/]*@", "//", url, count=1).rstrip("/")

    given = {"": flags.registry} if flags.registry else _npm_registries()
    registries = {scope: declare("--registry", url) for scope, url in given.items()}
    dependents = declare("--dependents-api", flags.dependents_api)
    token = _token("gitlab", flags.gitlab)
    gitlab = declare("--gitlab-api", flags.gitlab_api, {"Private-Token": token} if token else None)
    is_known_to_gitlab, token = bool(token), _token("github", flags.github)
    own = {"Authorization": f"Bearer {token}"} if token else {}
    github = declare("--github-api", flags.github_api, own, _GITHUB_COOLDOWN)
    # GitLab's own npm registry lies below its API, and may have its token.
    if (token and _lies_at(github, [*registries.values(), dependents, gitlab])) or (
        is_known_to_gitlab
        and (_lies_at(gitlab, [dependents, github]) or gitlab in registries.values())
    ):
        raise InputError("two services have one address, so a token would go to both")
    if not (token or flags.quiet):
        print(
            "Without --github or GITHUB_TOKEN, GitHub allows 60 requests an hour.", file=sys.stderr
        )
    return Packages(registries, dependents, Forges(github, gitlab, is_known_to_gitlab))


def _lies_at(address: str, others: list[str]) -> bool:
    """Say whether one of the other addresses is this one, or lies below it."""
    return any(f"{other}/".startswith(f"{address}/") for other in others)


def _token(service: str, given: str | None) -> str:
    token = (os.environ.get(f"{service.upper()}_TOKEN", "") if given is None else given).strip()
    if not re.fullmatch("[!-~]*", token):
        raise InputError(f"the token of --{service} has a space or a character outside ASCII")
    return token


def _npm_registries() -> dict[str, str]:
    command = ["npm", "config", "list", "--json", "--no-update-notifier"]
    try:
        config = json.loads(
            subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        raise InputError(
            "npm does not tell its registry; install npm, or give --registry"
        ) from None
    return {
        name.removesuffix("registry").removesuffix(":"): url
        for name, url in config.items()
        if re.fullmatch(r"(@.+:)?registry", name)
    }


def _export(crawl: Crawl, output: Output, flags: Namespace) -> list[str]:
    """Returns what there is to say."""
    results, status = Results(crawl), crawl.status()
    if not flags.skip_restart and (obstacle := _obstacle(results, status)):
        raise Fail(f"{obstacle}, and with --skip-restart it writes what there is")
    results.errors += [
        {"type": "service", "url": origin, "error": f"given up with tasks left: {reason}"}
        for origin, reason in sorted(status["given_up"].items())
    ]
    settings = {
        "concurrency": flags.concurrency,
        "maxDepth": flags.max_depth,
        "maxRetries": flags.max_retries,
    }
    try:
        folder = output.write(crawl, results, settings, with_times=not flags.skip_times)
    except OSError as error:
        raise Fail(
            f"cannot write {error.filename}: {error.strerror}; the same command tries again"
        ) from None
    lines = [
        f"Wrote {len(results.packages):,} packages, {len(results.repos):,} repositories and "
        f"{len(results.people):,} identities to {folder}."
    ]
    lines += [
        f"{error['blessed']}: {error['error']}" for error in results.errors if "blessed" in error
    ][:10]
    if results.errors:
        passing = sum("unrecoverable" not in error for error in results.errors)
        hint = f"; `--skip-restart --retry` tries {passing:,} of them again" * bool(passing)
        lines.append(f"Errors: {len(results.errors):,} in raw/errors.json{hint}.")
    return lines


def _obstacle(results: Results, status: dict[str, Any]) -> str | None:
    """Why the results are too poor to take the place of earlier ones."""
    if status["waiting"] and status["given_up"]:
        origin, reason = next(iter(status["given_up"].items()))
        return f"{origin} was given up ({reason}); the same command goes on"
    again = "the same command with --retry goes on"
    for error in results.errors:
        if error["error"].startswith("status 401") and "name" not in error:  # or a private package
            what = error.get("repoURL") or error.get("url")
            return f"{what} gives {error['error']}; check the token; {again}"
        if "blessed" in error and not results.blessed:
            return f"no blessed entry was found ({error['blessed']}: {error['error']}); {again}"
    return status["shortfall"] and f"the rake is incomplete: {status['shortfall']}"

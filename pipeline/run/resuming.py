"""What a resume takes over from the last run, and what it must be given again.

Settings that shape the crawl are stored and go on holding. Secrets are not stored, so only their
names are, and a resume that lacks one stops before it asks the site for anything.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.seeds import Seed
from pipeline.core.settings import KEPT, Settings, flag_of, parse_headers, parse_values
from pipeline.core.state import CrawlState

#: The default user agent names a release, so it is renewed by an upgrade.
_OWN_AGENT = re.compile(r"Wavecrawl/\S+|Mozilla/5.0 \(Linux; Android 10; K\) .* Wavecrawl/\S+\)")
#: How the user gives each kind of secret. A header's name follows its kind, after a space.
_WAYS = {
    "header": "--header '{}: ...'",
    "password": "a user:password@ in a seed",
    "session": "a session=",
    "cookies": "--cookies",
    "proxy": "--proxy",
    "ca_file": "--ca-file",
}


def kept_settings(state: CrawlState) -> dict[str, Any]:
    """Return the settings of the last run that shape the crawl and differ from the defaults."""
    stored = state.settings
    values = parse_values({name: stored[name] for name in KEPT if name in stored})
    if _OWN_AGENT.fullmatch(values.get("user_agent", "")):
        del values["user_agent"]
    return {name: value for name, value in values.items() if value != getattr(Settings, name)}


def secrets_of(settings: Settings, seeds: list[Seed], *, has_session: bool) -> tuple[str, ...]:
    """Name all that this run was given and that is never stored."""
    is_given = {
        "password": any(seed.authorization for seed in seeds),
        "session": has_session,
        "cookies": bool(settings.cookies),
        "ca_file": bool(settings.ca_file),
    }
    headers = [f"header {name}" for name in parse_headers(settings.header)]
    return (*headers, *(kind for kind, given in is_given.items() if given))


def require_secrets(
    folder: str, state: CrawlState, secrets: Collection[str], settings: Settings
) -> None:
    """Raise InputError if the last run had a secret that this one neither has nor has lifted."""
    lacking = [name for name in state.secrets if name not in secrets]
    if state.has_proxy and not settings.proxy:  # one with a password is not stored
        lacking.append("proxy")
    parts = [name.partition(" ") for name in lacking]
    ways = {_WAYS[kind].format(rest): kind for kind, _, rest in parts if kind not in settings.unset}
    if ways:
        lifts = " ".join(f"--unset {kind}" for kind in dict.fromkeys(ways.values()))
        raise InputError(
            f"{folder} was crawled with {' and '.join(ways)}, which is not stored; "
            f"give it again, or go on without it by {lifts}"
        )


def notices(kept: Mapping[str, Any], given: Mapping[str, Any]) -> tuple[str, ...]:
    """Say which of the last run's settings still hold unasked, and which have been replaced."""
    holding = [_as_flags(name, value) for name, value in kept.items() if name not in given]
    replaced = [
        _as_flags(name, value) for name, value in kept.items() if given.get(name, value) != value
    ]
    lines = []
    if holding:
        lines.append(f"As in the last run: {' '.join(holding)} (--unset SETTING lifts one)")
    if replaced:
        lines.append(f"No longer in force: {' '.join(replaced)}")
    return tuple(lines)


def _as_flags(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag_of(name)
    items = value if isinstance(value, tuple) else [value]
    words = [f"{item:g}" if isinstance(item, float) else str(item) for item in items]
    return " ".join(f"{flag_of(name)} {shlex.quote(word)}" for word in words)

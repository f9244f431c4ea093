"""Every setting, declared once. The flag, the TOML key and the keyword all derive from it."""

from __future__ import annotations

import difflib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from importlib import metadata
from typing import Any
from urllib.parse import urlsplit

import regex

from pipeline.core.errors import InputError

VERSION = metadata.version("wavecrawl")

#: Takes a value as typed or as written in TOML or Python; raises ValueError with what it wants.
Parser = Callable[[Any], Any]


def number(kind: type[int | float], least: float) -> Parser:
    def parse(value: Any) -> float:
        wanted = f"must be a {'whole ' if kind is int else ''}number of at least {least:g}"
        try:
            parsed = kind(str(value))
        except ValueError:
            raise ValueError(f"{wanted}, not {value!r}") from None
        if not least <= parsed < math.inf:
            raise ValueError(f"{wanted}, not {value!r}")
        return parsed

    return parse


def _size(least: int, most: int, wanted: str) -> Parser:
    def parse(value: Any) -> int:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmg])(i?))?b?", str(value).strip().lower())
        size = 0
        if match:
            unit = (1024 if match[3] else 1000) ** " kmg".index(match[2] or " ")
            size = int(float(match[1]) * unit)
        if not least <= size <= most:
            raise ValueError(f"must be a size {wanted}, not {value!r}")
        return size

    return parse


def choice(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return word

    return parse


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r}")
    return value


def _text(value: Any) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def _path(value: Any) -> str:
    return os.path.expanduser(_text(value))


def _pattern(value: Any) -> str:
    try:
        return regex.compile(_text(value)).pattern
    except regex.error as error:
        raise ValueError(f"takes a regular expression, but {value!r} is none: {error}") from None


def _header(value: Any) -> str:
    # The value is a secret, so the message leaves it out.
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+:.*\S.*", _text(value), re.ASCII):
        raise ValueError("must look like 'Name: value'")
    return str(value)


def _proxy(value: Any) -> str:
    text = _text(value)
    text = text if "://" in text else f"http://{text}"
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port
    except ValueError:
        usable = None
    if not usable:
        raise ValueError("must look like http://[user:password@]host:port")
    return text


def _listening(value: Any) -> str:
    match = re.fullmatch(r"(?:([\w.-]*):)?(\d{1,5})", text := str(value).strip().lower())
    if text != "off" and not (match and int(match[2]) < 65536):
        raise ValueError(f"must be PORT, HOST:PORT or off, not {value!r}")
    return f"{match[1] or '127.0.0.1'}:{match[2]}" if match else text


def _port(value: Any) -> int | str:
    text = str(value).strip().lower()
    if text != "off" and not (re.fullmatch("[0-9]{1,5}", text) and int(text) < 65536):
        raise ValueError(f"must be a port or off, not {value!r}")
    return text if text == "off" else int(text)


def _liftable(value: Any) -> str:
    name = _text(value).strip().lower().lstrip("-").replace("-", "_").removeprefix("no_")
    if name not in (names := [*KEPT, *NEVER_KEPT]):
        raise ValueError(f"takes one of {', '.join(sorted(names))}, not {value!r}")
    return name


def _setting(
    default: Any,
    parse: Parser,
    metavar: str,
    about: str,
    *,
    secret: bool = False,
    kept: bool = False,
) -> Any:
    """Declare a setting. One that is `kept` shapes the crawl, so it also holds in later runs."""
    about_it = {"parse": parse, "metavar": metavar, "about": about, "secret": secret, "kept": kept}
    return field(default=default, metadata=about_it, repr=not secret)


def _one_of(default: str, choices: str, about: str, *, kept: bool = False) -> Any:
    return _setting(default, choice(*choices.split("|")), choices, about, kept=kept)


@dataclass(frozen=True)
class Settings:
    """How a crawl runs. A setting whose default is a tuple collects a list."""

    seeds: str | None = _setting(
        None, _path, "FILE", "more start URLs: a list, or a CSV with a URL column"
    )
    out: str | None = _setting(
        None,
        _path,
        "DIR",
        "the crawl folder, or s3://BUCKET/FOLDER (default: data/crawls/<first host>)",
    )
    restart: bool = _setting(False, switch, "", "wipe the crawl folder instead of resuming it")
    retry_failed: bool = _setting(False, switch, "", "run the tasks that failed again")
    unset: tuple[str, ...] = _setting(
        (), _liftable, "SETTING", "on a resume, lift this setting of the earlier run"
    )
    out_mode: str = _one_of(
        "resume",
        "resume|history|last",
        "history: a dated folder for each crawl; last: never a new one",
    )
    since: str | None = _setting(None, _path, "OLD", "take unchanged pages from this crawl")
    cache: str | None = _setting(None, _path, "DIR", "keep successful replies here, across runs")
    cache_lifetime: float = _setting(
        86400.0, number(float, 0), "S", "how long a cached reply is used"
    )
    prefer_cache: bool = _setting(False, switch, "", "use a cached reply however old it is")
    workers: int | None = _setting(
        None,
        number(int, 1),
        "N",
        "local workers (default: one per core), or the most on Mesos (4)",
    )
    scheduler: str | None = _setting(None, _text, "ADDRESS", "run on this Dask scheduler's workers")
    mesos: str | None = _setting(
        None, _text, "URL", "run on workers that this Mesos master launches", secret=True
    )
    mesos_cpus: float = _setting(1.0, number(float, 0.01), "N", "cpus of each Mesos worker")
    mesos_memory: int = _setting(
        2_000_000_000, _size(2**25, 2**50, "of at least 32MiB, such as 2GB"), "N", "and its memory"
    )
    mesos_role: str = _setting("*", _text, "ROLE", "the Mesos role")
    mesos_image: str | None = _setting(None, _text, "IMAGE", "a Docker image for Mesos workers")
    mesos_command: str | None = _setting(
        None, _text, "COMMAND", "what stands for `dask worker` on Mesos"
    )
    mesos_wait: float = _setting(60.0, number(float, 1), "S", "longest wait for a Mesos offer")
    dashboard: str = _setting(
        "127.0.0.1:8787", _listening, "ADDRESS", "where the local dashboard listens, or 'off'"
    )
    control: int | str = _setting(
        0, _port, "PORT", "the control page's port on 127.0.0.1, or 'off' (default: any free one)"
    )
    serve: bool = _setting(False, switch, "", "when nothing is left, wait for URLs to be added")
    handlers: str | None = _setting(None, _path, "FILE", "your own code: a pipeline.Handlers")
    scope: str = _one_of("site", "site|prefix|domain|any", "which links are followed", kept=True)
    include: tuple[str, ...] = _setting(
        (), _pattern, "REGEX", "follow only URLs that match one of these", kept=True
    )
    exclude: tuple[str, ...] = _setting(
        (), _pattern, "REGEX", "never follow URLs that match", kept=True
    )
    max_pages: int | None = _setting(
        None, number(int, 1), "N", "stop at exactly this many rows", kept=True
    )
    max_depth: int | None = _setting(
        None, number(int, 0), "N", "follow links this far from a seed", kept=True
    )
    sitemaps: bool = _setting(False, switch, "", "also start from the seeds' sitemaps", kept=True)
    check_external: bool = _setting(
        False, switch, "", "request each link to another site once", kept=True
    )
    ignore_nofollow: bool = _setting(
        False, switch, "", "follow nofollow links within the seeds' hosts", kept=True
    )
    ignore_robots: bool = _setting(
        False, switch, "", "disregard the robots.txt of the seeds' hosts", kept=True
    )
    delay: float = _setting(
        0.25, number(float, 0), "S", "gap between request starts, per host", kept=True
    )
    per_host: int = _setting(
        2, number(int, 1), "N", "requests in flight, and renders, per host", kept=True
    )
    concurrency: int | None = _setting(
        None, number(int, 1), "N", "requests in flight, in all", kept=True
    )
    timeout: float = _setting(
        30.0, number(float, 0.1), "S", "deadline of one fetch or render", kept=True
    )
    retries: int = _setting(
        2, number(int, 0), "N", "further attempts after a passing failure", kept=True
    )
    outage_wait: float = _setting(
        900.0,
        number(float, 0),
        "S",
        "longest wait for a host that has stopped answering",
        kept=True,
    )
    max_bytes: int = _setting(
        50_000_000,
        _size(1, 10**9, "from 1 byte to 1GB, such as 50MB"),
        "N",
        "largest body, after decompression",
        kept=True,
    )
    transport: str = _one_of("curl", "curl|requests", "the HTTP client", kept=True)
    user_agent: str = _setting(
        f"Wavecrawl/{VERSION}",
        _text,
        "TEXT",
        "the User-Agent, also matched in robots.txt",
        kept=True,
    )
    header: tuple[str, ...] = _setting(
        (), _header, "'NAME: VALUE'", "a header for the seeds' hosts only", secret=True
    )
    proxy: str | None = _setting(
        None, _proxy, "URL", "send everything through it", secret=True, kept=True
    )
    ca_file: str | None = _setting(
        None, _path, "FILE", "verify TLS against these certificates (PEM)"
    )
    allow_private: bool = _setting(
        False, switch, "", "let links lead to loopback, private and link-local addresses", kept=True
    )
    render: str = _one_of("auto", "all|auto|none", "which pages go to the browser", kept=True)
    render_pattern: tuple[str, ...] = _setting(
        (), _pattern, "REGEX", "with --render auto, always render URLs that match", kept=True
    )
    wait_for: str | None = _setting(
        None, _text, "SELECTOR", "wait for this CSS selector in each render", kept=True
    )
    browser: str | None = _setting(None, _path, "PATH", "Chromium (default: found on PATH)")
    full_page: bool = _setting(False, switch, "", "capture whole pages, not 1024x768", kept=True)
    bodies: bool = _setting(True, switch, "", "do not store page bodies", kept=True)
    draw: bool = _setting(True, switch, "", "write no picture or report at the end")
    strict: bool = _setting(False, switch, "", "end with an error if any page failed")
    verbose: bool = _setting(False, switch, "", "log every page")
    quiet: bool = _setting(False, switch, "", "print errors only")

    def storable(self) -> dict[str, Any]:
        """The settings that may be written to a crawl folder."""
        stored = {name: getattr(self, name) for name in _FIELDS if not _is_private(name)}
        has_password = "@" in (self.proxy or "")
        return stored | {"proxy": None if has_password else self.proxy}


_FIELDS = {spec.name: spec for spec in fields(Settings)}
#: The settings that a resume takes from the last run, unless it is given others.
KEPT = tuple(name for name, spec in _FIELDS.items() if spec.metadata["kept"])
#: What shapes a crawl but is never stored, so that a resume must be given it again.
NEVER_KEPT = ("ca_file", "header", "password", "session")


def _is_private(name: str) -> bool:
    """Secrets, and what says more about this machine than about the crawl."""
    local = (
        "seeds",
        "out",
        "scheduler",
        "ca_file",
        "browser",
        "handlers",
        "since",
        "cache",
        "unset",
    )
    return bool(_FIELDS[name].metadata["secret"]) or name in local or name.startswith("mesos")


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Checked values of --header, with the UTF-8 of each value read as Latin-1."""
    pairs = (line.partition(":") for line in lines)
    return {name.title(): value.strip().encode().decode("latin-1") for name, _, value in pairs}


def flag_of(name: str) -> str:
    return ("--no-" if _FIELDS[name].default is True else "--") + name.replace("_", "-")


def parse_values(values: Mapping[str, Any], label: Callable[[str], str] = str) -> dict[str, Any]:
    """Check and convert settings. `label` gives a setting's name as the user wrote it."""
    parsed = {}
    for written, value in values.items():
        name = written.strip().lower().replace("-", "_")
        if name.startswith("no_") and name[3:] in _FIELDS and isinstance(value, bool):
            name, value = name[3:], not value
        if name not in _FIELDS:
            near = difflib.get_close_matches(name, _FIELDS, n=1, cutoff=0.5)
            hint = f"did you mean {near[0]!r}?" if near else "`run --help` lists them"
            raise InputError(f"{label(written)} is not a setting; {hint}")
        try:
            parsed[name] = _parse(name, value)
        except ValueError as error:
            raise InputError(f"{label(written)} {error}") from None
    return parsed


def _parse(name: str, value: Any) -> Any:
    spec = _FIELDS[name]
    if value is None:
        return spec.default
    if not isinstance(spec.default, tuple):
        return spec.metadata["parse"](value)
    if isinstance(value, Mapping):
        value = [f"{key}: {item}" for key, item in value.items()]
    return tuple(map(spec.metadata["parse"], value if isinstance(value, list | tuple) else [value]))

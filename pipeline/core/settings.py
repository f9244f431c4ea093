"""Every setting, declared once.

The flag, the TOML key and the keyword all derive from a field of `Settings`. So does whether the
value is stored, kept on a resume, secret or changeable by `control`, and which commands take it.
To add a setting, add a field here and a row in docs/settings.md.
"""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from importlib import metadata
from typing import Any, Literal

from pipeline.core import parsers
from pipeline.core.errors import InputError
from pipeline.core.parameters import ParameterRules
from pipeline.core.parsers import Parser, number
from pipeline.core.seeds import parse_seed

VERSION = metadata.version("wavecrawl")

#: The value of --viewport that stands for a phone, with that phone's screen and User-Agent.
PHONE = "phone"
_PHONE_SCREEN = "390x844"
PHONE_AGENT = (
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 "
    f"Mobile Safari/537.36 (compatible; Wavecrawl/{VERSION})"
)

#: The commands beside `run` that take some of its flags. `shell` takes those of `try`.
Command = Literal["map", "rake", "try"]


@dataclass(frozen=True)
class Declaration:
    """All that is known of one setting, apart from its name and its value."""

    #: A tuple makes the setting collect a list, and a bool makes its flag take no value.
    default: Any
    parse: Parser
    metavar: str
    help: str
    #: Whether the value is written to the crawl folder. One that says more about this machine
    #: than about the crawl is not.
    stored: bool = True
    #: Whether the setting shapes the crawl, so that a resume takes it from the last run.
    kept: bool = False
    #: A secret is left out of `repr` and is not stored, unless `is_public` accepts its value.
    secret: bool = False
    is_public: Callable[[Any], bool] | None = None
    #: Whether `control set` can change it during a run. The current value reaches the workers in
    #: `rules.Pace`, which needs a field of the same name.
    steered: bool = False
    also_for: tuple[Command, ...] = ()

    def __post_init__(self) -> None:
        if self.kept and (not self.stored or (self.secret and not self.is_public)):
            raise ValueError("a setting that is never stored cannot be kept on a resume")


def _setting(default: Any, parse: Parser, metavar: str, help: str, **traits: Any) -> Any:
    """Declare a field of `Settings`. The traits are the optional fields of `Declaration`."""
    declaration = Declaration(default, parse, metavar, help, **traits)
    return field(default=default, repr=not declaration.secret, metadata={Declaration: declaration})


def _switch(default: bool, help: str, **traits: Any) -> Any:
    """Declare a setting that is on or off. If it is on by default, its flag begins with --no-."""
    return _setting(default, parsers.switch, "", help, **traits)


def _one_of(default: str, choices: str, help: str, **traits: Any) -> Any:
    """Declare a setting that takes one of the words in `choices`, which "|" separates."""
    return _setting(default, parsers.choice(*choices.split("|")), choices, help, **traits)


def _name_to_unset(value: Any) -> str:
    name = parsers.text(value).strip().lower().lstrip("-").replace("-", "_").removeprefix("no_")
    names = sorted([*KEPT, *NEVER_KEPT])
    if name not in names:
        raise ValueError(f"takes one of {', '.join(names)}, not {value!r}")
    return name


def _login_url(value: Any) -> str:
    try:
        seed = parse_seed(parsers.text(value))
    except InputError as error:
        raise ValueError(f"takes the URL of a login form, but {error}") from None
    if seed.authorization:
        raise ValueError("is stored, so give the password as WAVECRAWL_PASSWORD")
    return seed.url


def _has_no_password(proxies: tuple[str, ...]) -> bool:
    return not any("@" in proxy for proxy in proxies)


@dataclass(frozen=True)
class Settings:
    """The values that say how a crawl runs. Those from a user have passed `parse_values`."""

    seeds: str | None = _setting(
        None,
        parsers.path,
        "FILE",
        "more start URLs: a list, or a CSV with a URL column",
        stored=False,
    )
    redirect_map: str | None = _setting(
        None,
        parsers.path,
        "FILE",
        "a table of old and new URLs, for the audit to check",
        stored=False,
    )
    out: str | None = _setting(
        None,
        parsers.path,
        "DIR",
        "the crawl folder, or s3://BUCKET/FOLDER (default: data/crawls/<first host>)",
        stored=False,
    )
    restart: bool = _switch(False, "wipe the crawl folder instead of resuming it")
    retry_failed: bool = _switch(False, "run the tasks that failed again")
    unset: tuple[str, ...] = _setting(
        (),
        _name_to_unset,
        "SETTING",
        "on a resume, lift this setting of the earlier run",
        stored=False,
        also_for=("rake",),
    )
    out_mode: str = _one_of(
        "resume",
        "resume|history|last",
        "history: a dated folder for each crawl; last: never a new one",
    )
    since: str | None = _setting(
        None, parsers.path, "OLD", "take unchanged pages from this crawl", stored=False
    )
    cache: str | None = _setting(
        None,
        parsers.path,
        "DIR",
        "keep successful replies here, across runs",
        stored=False,
        also_for=("try",),
    )
    cache_lifetime: float = _setting(
        86400.0, number(float, 0), "S", "how long a cached reply is used"
    )
    cache_size: int = _setting(
        10**10,
        parsers.size(10**5, 10**14, "from 100kB, such as 2GB"),
        "N",
        "the oldest responses leave the cache when it is larger",
        stored=False,
    )
    prefer_cache: bool = _switch(False, "use a cached reply however old it is")
    workers: int | None = _setting(
        None,
        number(int, 1),
        "N",
        "local workers (default: one per core), or the most on Mesos (4)",
        also_for=("map", "rake"),
    )
    scheduler: str | None = _setting(
        None,
        parsers.text,
        "ADDRESS",
        "run on this Dask scheduler's workers",
        stored=False,
        also_for=("map", "rake"),
    )
    mesos: str | None = _setting(
        None,
        parsers.text,
        "URL",
        "run on workers that this Mesos master launches",
        secret=True,
        also_for=("map", "rake"),
    )
    mesos_cpus: float = _setting(
        1.0,
        number(float, 0.01),
        "N",
        "cpus of each Mesos worker",
        stored=False,
        also_for=("map", "rake"),
    )
    mesos_memory: int = _setting(
        2_000_000_000,
        parsers.size(2**25, 2**50, "of at least 32MiB, such as 2GB"),
        "N",
        "and its memory",
        stored=False,
        also_for=("map", "rake"),
    )
    mesos_role: str = _setting(
        "*", parsers.text, "ROLE", "the Mesos role", stored=False, also_for=("map", "rake")
    )
    mesos_image: str | None = _setting(
        None,
        parsers.text,
        "IMAGE",
        "a Docker image for Mesos workers",
        stored=False,
        also_for=("map", "rake"),
    )
    mesos_command: str | None = _setting(
        None,
        parsers.text,
        "COMMAND",
        "what stands for `dask worker` on Mesos",
        stored=False,
        also_for=("map", "rake"),
    )
    mesos_wait: float = _setting(
        60.0,
        number(float, 1),
        "S",
        "longest wait for a Mesos offer",
        stored=False,
        also_for=("map", "rake"),
    )
    dashboard: str = _setting(
        "127.0.0.1:8787",
        parsers.address_or_off,
        "ADDRESS",
        "where the local dashboard listens, or 'off'",
        also_for=("map", "rake"),
    )
    control: int | str = _setting(
        0,
        parsers.port_or_off,
        "PORT",
        "the control page's port on 127.0.0.1, or 'off' (default: any free one)",
        also_for=("rake",),
    )
    serve: bool = _switch(False, "when nothing is left, wait for URLs to be added")
    handlers: str | None = _setting(
        None, parsers.path, "FILE", "your own code: a pipeline.Handlers", stored=False
    )
    scope: str = _one_of("site", "site|prefix|domain|any", "which links are followed", kept=True)
    include: tuple[str, ...] = _setting(
        (), parsers.pattern, "REGEX", "follow only URLs that match one of these", kept=True
    )
    exclude: tuple[str, ...] = _setting(
        (), parsers.pattern, "REGEX", "never follow URLs that match", kept=True
    )
    traps: str = _one_of(
        "on", "on|off", "off: hold no URL back, and drop no parameter unasked", kept=True
    )
    drop_param: tuple[str, ...] = _setting(
        (), parsers.parameter, "NAME", "take this parameter out of links", kept=True
    )
    keep_param: tuple[str, ...] = _setting(
        (), parsers.parameter, "NAME", "this parameter says which page it is", kept=True
    )
    max_pages: int | None = _setting(
        None, number(int, 1), "N", "stop at exactly this many rows", kept=True
    )
    max_depth: int | None = _setting(
        None, number(int, 0), "N", "follow links this far from a seed", kept=True
    )
    sitemaps: bool = _switch(False, "also start from the seeds' sitemaps", kept=True)
    check_external: bool = _switch(False, "request each link to another site once", kept=True)
    resources: bool = _switch(
        True, "neither record nor request the images, styles and scripts of pages", kept=True
    )
    archive: bool = _switch(False, "also keep all that the pages need for a replay", kept=True)
    extract: tuple[str, ...] = _setting(
        (), parsers.extraction, "NAME=SELECTOR", "add a column to the page facts", kept=True
    )
    ignore_nofollow: bool = _switch(
        False, "follow nofollow links within the seeds' hosts", kept=True
    )
    ignore_robots: bool = _switch(
        False, "disregard the robots.txt of the seeds' hosts", kept=True, also_for=("try",)
    )
    delay: float = _setting(
        0.25, number(float, 0), "S", "gap between request starts, per host", kept=True, steered=True
    )
    per_host: int = _setting(
        2, number(int, 1), "N", "requests in flight, and renders, per host", kept=True, steered=True
    )
    concurrency: int | None = _setting(
        None, number(int, 1), "N", "requests in flight, in all", kept=True, steered=True
    )
    timeout: float = _setting(
        30.0,
        number(float, 0.1),
        "S",
        "deadline of one fetch or render",
        kept=True,
        also_for=("map", "try"),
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
        also_for=("rake",),
    )
    max_bytes: int = _setting(
        50_000_000,
        parsers.size(1, 10**9, "from 1 byte to 1GB, such as 50MB"),
        "N",
        "largest body, after decompression",
        kept=True,
        also_for=("try",),
    )
    transport: str = _one_of("curl", "curl|requests", "the HTTP client", kept=True)
    user_agent: str = _setting(
        f"Wavecrawl/{VERSION}",
        parsers.text,
        "TEXT",
        "the User-Agent, also matched in robots.txt",
        kept=True,
        also_for=("try",),
    )
    header: tuple[str, ...] = _setting(
        (),
        parsers.header,
        "'NAME: VALUE'",
        "a header for the seeds' hosts only",
        secret=True,
        also_for=("try",),
    )
    login: str | None = _setting(
        None,
        _login_url,
        "URL",
        "log in at this form, as WAVECRAWL_USER with WAVECRAWL_PASSWORD",
        kept=True,
        also_for=("try",),
    )
    cookies: str | None = _setting(
        None,
        parsers.path,
        "FILE",
        "a cookies.txt, or a Playwright storage state",
        stored=False,
        also_for=("try",),
    )
    proxy: tuple[str, ...] = _setting(
        (),
        parsers.proxy,
        "URL",
        "send everything through this proxy, or through a pool of them",
        secret=True,
        kept=True,
        is_public=_has_no_password,
        also_for=("rake", "try"),
    )
    proxy_list: str | None = _setting(
        None,
        parsers.path,
        "FILE",
        "more proxies, one on each line",
        stored=False,
        also_for=("rake", "try"),
    )
    ca_file: str | None = _setting(
        None,
        parsers.path,
        "FILE",
        "verify TLS against these certificates (PEM)",
        stored=False,
        also_for=("rake", "try"),
    )
    allow_private: bool = _switch(
        False,
        "let links lead to loopback, private and link-local addresses",
        kept=True,
        also_for=("try",),
    )
    render: str = _one_of("auto", "all|auto|none", "which pages go to the browser", kept=True)
    render_pattern: tuple[str, ...] = _setting(
        (), parsers.pattern, "REGEX", "with --render auto, always render URLs that match", kept=True
    )
    wait_for: str | None = _setting(
        None,
        parsers.text,
        "SELECTOR",
        "wait for this CSS selector in each render",
        kept=True,
        also_for=("try",),
    )
    max_loads: int = _setting(
        100,
        number(int, 0),
        "N",
        "times that a page may grow by scrolling or a button",
        kept=True,
        also_for=("try",),
    )
    hide: tuple[str, ...] = _setting(
        (), parsers.selector, "SELECTOR", "hide what matches in each render", kept=True
    )
    viewport: str = _setting(
        "1024x768",
        parsers.viewport,
        "WxH|phone",
        "the size of the browser's window",
        kept=True,
        also_for=("try",),
    )
    browser: str | None = _setting(
        None,
        parsers.path,
        "PATH",
        "Chromium (default: found on PATH)",
        stored=False,
        also_for=("try",),
    )
    full_page: bool = _switch(False, "capture whole pages, not only the viewport", kept=True)
    bodies: bool = _switch(True, "do not store page bodies", kept=True)
    draw: bool = _switch(True, "write no picture or report at the end")
    strict: bool = _switch(False, "end with an error if any page failed", also_for=("map",))
    min_records: tuple[str, ...] = _setting(
        (), parsers.record_count, "[NAME=]N", "or if there are fewer records", also_for=("map",)
    )
    max_status: tuple[str, ...] = _setting(
        (), parsers.status_count, "STATUS=N", "or if more pages have this status, as in 5xx=0"
    )
    verbose: bool = _switch(False, "log every page", also_for=("map",))
    quiet: bool = _switch(False, "print errors only", also_for=("map",))

    def parameter_rules(self) -> ParameterRules:
        return ParameterRules(self.drop_param, self.keep_param, self.traps == "on")

    def records_resources(self, *, has_handlers: bool) -> bool:
        return self.archive or (self.resources and not has_handlers)

    def screen_size(self) -> tuple[int, int]:
        """Return the width and the height of the viewport, in pixels."""
        width, height = (_PHONE_SCREEN if self.viewport == PHONE else self.viewport).split("x")
        return int(width), int(height)

    def storable(self) -> dict[str, Any]:
        """Return the settings that may be written to a crawl folder or a log."""
        stored = {}
        for name, declaration in DECLARATIONS.items():
            if not declaration.stored:
                continue
            value = getattr(self, name)
            if not declaration.secret:
                stored[name] = value
            elif declaration.is_public:
                stored[name] = value if declaration.is_public(value) else None
        return stored


DECLARATIONS: dict[str, Declaration] = {
    each.name: each.metadata[Declaration] for each in fields(Settings)
}
#: The settings that a resume takes from the last run, unless it is given others.
KEPT = tuple(name for name, declaration in DECLARATIONS.items() if declaration.kept)
#: What shapes a crawl but is never stored, so that a resume must be given it again.
NEVER_KEPT = ("ca_file", "cookies", "header", "password", "session")


def names_for(command: Command) -> list[str]:
    """Return the names of the settings whose flags `command` shares with `run`."""
    return [name for name, declaration in DECLARATIONS.items() if command in declaration.also_for]


def flag_of(name: str) -> str:
    prefix = "--no-" if DECLARATIONS[name].default is True else "--"
    return prefix + name.replace("_", "-")


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Return checked values of --header by name, with the UTF-8 of each value read as Latin-1."""
    pairs = (line.partition(":") for line in lines)
    return {name.title(): value.strip().encode().decode("latin-1") for name, _, value in pairs}


def parse_values(values: Mapping[str, Any], label: Callable[[str], str] = str) -> dict[str, Any]:
    """Check and convert settings, or raise `InputError`.

    `label` turns a key into the name that the user wrote, such as a flag, for the message.
    """
    parsed = {}
    for written, value in values.items():
        name = written.strip().lower().replace("-", "_")
        if name.startswith("no_") and name[3:] in DECLARATIONS and isinstance(value, bool):
            name = name.removeprefix("no_")
            value = not value
        if name not in DECLARATIONS:
            near = difflib.get_close_matches(name, DECLARATIONS, n=1, cutoff=0.5)
            hint = f"did you mean {near[0]!r}?" if near else "`run --help` lists them"
            raise InputError(f"{label(written)} is not a setting; {hint}")
        try:
            parsed[name] = _parse(DECLARATIONS[name], value)
        except ValueError as error:
            raise InputError(f"{label(written)} {error}") from None
    return parsed


def _parse(declaration: Declaration, value: Any) -> Any:
    if value is None:
        return declaration.default
    if not isinstance(declaration.default, tuple):
        return declaration.parse(value)
    if isinstance(value, Mapping):  # such as a table of headers
        value = [f"{key}: {item}" for key, item in value.items()]
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(map(declaration.parse, items))

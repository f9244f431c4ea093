"""Check all that a user has asked for, before any process starts or any file is written."""

from __future__ import annotations

import dataclasses
import difflib
import os
import re
import ssl
import subprocess
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.core import urls
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.seeds import Seed, parse_seed
from pipeline.core.settings import KEPT, PHONE, PHONE_AGENT, Settings, parse_values
from pipeline.core.state import CrawlState
from pipeline.core.tasks import DEFAULT_HANDLER, Task, row_key
from pipeline.run import resuming
from pipeline.run.proxy_list import read_proxies
from pipeline.run.seedfiles.reading import read_seeds
from pipeline.steps.render.locate import find_browser, not_found

if TYPE_CHECKING:  # what needs Arrow is imported only for the settings that need it
    from pipeline.core.handlers import Handlers


@dataclass(frozen=True)
class Plan:
    """What one run is to do. All of it has been checked, and its handlers are loaded."""

    seeds: list[Seed]
    settings: Settings
    out: str
    is_local: bool  # the run starts its own workers on this machine
    seed_rows: list[Seed] = dataclasses.field(default_factory=list)  # the seeds of --seeds
    handlers: Handlers | None = None
    packed_handlers: bytes | None = None
    handler_digests: dict[str, str] = dataclasses.field(default_factory=dict)
    since: str | None = None  # the folder of --since, with a history resolved to its latest
    redirects: tuple[tuple[str, str], ...] = ()  # the old and new URLs of --redirect-map
    #: The settings that the user gave for this run.
    given: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    #: What this run has that is never stored, by name; see resuming.py.
    secrets: tuple[str, ...] = ()
    #: Sentences on which settings come from the last run, and which have changed.
    notices: tuple[str, ...] = ()

    @property
    def logs_in(self) -> bool:
        """Whether the run has a way to log in, and to do so again."""
        has_hook = self.handlers and "login" in self.handlers._hooks
        return bool(self.settings.login or self.settings.cookies or has_hook)

    def seed_tasks(self) -> list[Task]:
        """Return a task for each seed. For handlers, each distinct row of a table is one."""
        if not (self.handlers and any(seed.data for seed in self.seed_rows)):
            return [Task(seed.url) for seed in self.seeds]
        first_rows = {seed.url: seed.data for seed in reversed(self.seed_rows)}
        own = [
            Task(seed.url, data=seed.data, key=row_key(seed.url, seed.data))
            if seed.data != first_rows[seed.url]
            else Task(seed.url, data=seed.data)
            for seed in self.seed_rows
        ]
        return [Task(seed.url) for seed in self.seeds if seed.url not in first_rows] + own

    @property
    def has_start(self) -> bool:
        """Whether the run has anything to start from, beside what its folder may hold."""
        has_hook = self.handlers and "start" in self.handlers._hooks
        return bool(self.seeds or has_hook or self.settings.serve)


def make_plan(
    typed: Iterable[str],
    values: dict[str, Any],
    config: str | None = None,
    *,
    has_client: bool = False,
    has_session: bool = False,
    handlers: Handlers | None = None,
    will_fetch: bool = True,
) -> Plan:
    """Check what the user asked for, and complete it with the settings of the crawl to resume.

    `values` are parsed settings. They override the file's, or add to its lists.
    """
    merged = _read_config(config) if config else {}
    for name, value in values.items():
        merged[name] = merged.get(name, ()) + value if isinstance(value, tuple) else value
    listed = read_proxies(merged["proxy_list"]) if merged.get("proxy_list") else ()
    if proxies := merged.get("proxy", ()) + listed:
        merged["proxy"] = tuple(dict.fromkeys(proxies))
    settings = Settings(**merged)
    seeds = list(map(_typed_seed, typed))
    seed_rows = read_seeds(settings.seeds) if settings.seeds else []
    seeds += seed_rows
    redirects = []
    if settings.redirect_map:
        from pipeline.run.seedfiles.redirects import read_redirects

        redirects = read_redirects(settings.redirect_map, seeds[0].url if seeds else None)
        seeds += [parse_seed(old) for old, _ in redirects]
    is_local = _check_cluster(settings, has_client)
    if settings.prefer_cache and not settings.cache:
        raise InputError("--prefer-cache needs --cache DIR")
    _check_certificates(settings)
    out, since = _folders(settings.out or _default_folder(settings, seeds), settings)
    state = CrawlState() if settings.restart else _last_state(out)
    given = parse_values({name: None for name in settings.unset if name in KEPT}) | merged
    kept = resuming.kept_settings(state)
    settings = Settings(**kept | given)
    if settings.viewport == PHONE and settings.user_agent == Settings.user_agent:
        settings = dataclasses.replace(settings, user_agent=PHONE_AGENT)
    if settings.archive and not (settings.bodies and settings.resources):
        raise InputError(
            "--archive needs bodies and resources; drop --no-bodies and --no-resources"
        )
    secrets = resuming.secrets_of(settings, seeds, has_session=has_session)
    if will_fetch:
        resuming.require_secrets(out, state, secrets, settings)
    if is_local and will_fetch:
        _check_browser(settings)
    own_handlers, packed_handlers = _handlers(handlers, settings)
    if will_fetch and (settings.login or settings.cookies):
        from pipeline.run import login_sources

        login_sources.check(settings, own_handlers, [seed.url for seed in seeds])
    plan = Plan(
        seeds=seeds,
        seed_rows=seed_rows,
        settings=settings,
        out=out,
        is_local=is_local,
        handlers=own_handlers,
        packed_handlers=packed_handlers,
        handler_digests=_digests(own_handlers),
        since=since,
        redirects=tuple(redirects),
        given=given,
        secrets=secrets,
        notices=resuming.notices(kept, given) + _misspelt_default(own_handlers),
    )
    may_exist = settings.out and ("://" in out or Path(out).is_dir())
    if not plan.has_start and (settings.restart or not may_exist):
        raise InputError("give a URL to start from, or --seeds FILE")
    return plan


def make_mapping_plan(folder: str, values: dict[str, Any]) -> Plan:
    """Plan the `map` command. The crawl's own settings judge the tasks that its pages now yield."""
    from pipeline.store import dated
    from pipeline.store.locations import files_at
    from pipeline.store.reader import FolderReader

    out = dated.latest(os.path.expanduser(folder))
    if FolderReader(files_at(out)).state().is_new:
        raise InputError(f"{folder} holds no page yet")
    fixed = {"out": out, "render": "none", "draw": False, "control": "off"}
    return make_plan([], values | fixed, will_fetch=False)


def _check_cluster(settings: Settings, has_client: bool) -> bool:
    """Refuse more than one cluster, and say whether the run starts its own workers."""
    clusters = [each for each in (settings.scheduler, settings.mesos, has_client) if each]
    if len(clusters) > 1:
        raise InputError("give only one of a scheduler, a Mesos master and a client")
    if settings.mesos:
        from pipeline.clusters.mesos.master import Masters

        Masters(settings.mesos)  # which refuses a bad address
    return not clusters


def _default_folder(settings: Settings, seeds: list[Seed]) -> str:
    if seeds:
        name = urls.host_of(seeds[0].url)
    else:
        name = Path(settings.handlers or ("served" if settings.serve else "handlers")).stem
    return os.path.join("data", "crawls", re.sub(r"[^\w.-]", "_", name))


def _last_state(out: str) -> CrawlState:
    """Return the state of the last commit in a crawl folder, which is empty for a new one."""
    if "://" not in out and not os.path.isdir(out):
        return CrawlState()
    from pipeline.store import journal, layout
    from pipeline.store.locations import files_at

    files = files_at(out)
    if layout.check(files, may_be_new=True) is None or files.exists(layout.WIPING):
        return CrawlState()
    return journal.read(files).state


def _handlers(given: Handlers | None, settings: Settings) -> tuple[Handlers | None, bytes | None]:
    if not (given or settings.handlers):
        return None, None
    from pipeline.core import usercode

    handlers = given or usercode.load_handlers(str(settings.handlers))
    return handlers, usercode.pack(handlers._functions, handlers._functions.values())


def _digests(handlers: Handlers | None) -> dict[str, str]:
    if handlers is None:
        return {}
    from pipeline.core.code_digests import digests_of

    return digests_of(handlers)


def _misspelt_default(handlers: Handlers | None) -> tuple[str, ...]:
    """Warn of a handler that seems meant for the seeds, before a whole site is crawled in vain."""
    names = list(handlers._functions) if handlers else []
    near = difflib.get_close_matches(DEFAULT_HANDLER, [name.lower() for name in names], cutoff=0.8)
    return tuple(
        f"Seeds go to the handler {DEFAULT_HANDLER!r}, and not to {name!r}; is that misspelt?"
        for name in names
        if name.lower() in near and DEFAULT_HANDLER not in names
    )


def _folders(place: str, settings: Settings) -> tuple[str, str | None]:
    """Return the crawl folder, and that of --since."""
    if "://" not in place and settings.out_mode == "resume" and not settings.since:
        return place, None
    from pipeline.store import dated, layout
    from pipeline.store.locations import files_at

    mode = settings.out_mode
    out = place if mode == "resume" else dated.current(place, even_ended=mode == "last")
    own = str(files_at(out))
    since = dated.latest(settings.since) if settings.since else None
    if not since or (out != place and str(files_at(since)) == str(files_at(place))):
        return out, None  # the first crawl of a history has none before it
    earlier = files_at(since)
    layout.check(earlier, may_be_new=False)
    if os.path.realpath(str(earlier)) == os.path.realpath(own):
        raise InputError("--since names the crawl folder itself; give --out another one")
    return out, since


def _typed_seed(text: str) -> Seed:
    if isinstance(text, str) and "://" not in text and os.path.isfile(text):
        raise InputError(f"{text} is a file, not a URL; to start from the URLs in it, use --seeds")
    return parse_seed(text)


def _read_config(path: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    return parse_values(values, lambda key: f"{path}: {key!r}")


def _check_browser(settings: Settings) -> None:
    if settings.login and find_browser(settings.browser) is None:
        raise InputError(f"--login needs a browser, but {not_found(settings.browser)}")
    if settings.render == "none":
        return
    browser = find_browser(settings.browser)
    if browser is None and settings.browser:
        raise InputError(not_found(settings.browser))
    if browser is None and settings.render == "all":
        raise WavecrawlError(f"{not_found(None)}; or crawl with --render none")
    if browser and settings.browser and settings.restart and not _starts(browser):
        raise InputError(f"--browser {settings.browser} does not start, so nothing is wiped")


def _starts(program: str) -> bool:
    try:
        subprocess.run([program, "--version"], capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _check_certificates(settings: Settings) -> None:
    if settings.ca_file:
        try:
            ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            raise InputError(
                f"--ca-file {settings.ca_file} is not a file of PEM certificates"
            ) from None

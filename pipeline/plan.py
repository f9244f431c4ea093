"""Everything that a user asked for, checked before any process starts or any file is written."""

from __future__ import annotations

import os
import re
import ssl
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline import urls
from pipeline.errors import InputError, WavecrawlError
from pipeline.seeds import Seed, parse_seed, read_seeds
from pipeline.settings import Settings, parse_values
from pipeline.steps.render.locate import find_browser, not_found
from pipeline.store.files import files_at


@dataclass(frozen=True)
class Plan:
    seeds: list[Seed]
    settings: Settings
    out: str
    is_local: bool  # the run starts its own workers on this machine


def make_plan(
    typed: Iterable[str],
    values: dict[str, Any],
    config: str | None = None,
    *,
    has_client: bool = False,
) -> Plan:
    """`values` are parsed settings. They override the file's, or add to its lists."""
    merged = _read_config(config) if config else {}
    for name, value in values.items():
        merged[name] = merged.get(name, ()) + value if isinstance(value, tuple) else value
    settings = Settings(**merged)
    seeds = list(map(_typed_seed, typed)) + (read_seeds(settings.seeds) if settings.seeds else [])
    may_exist = settings.out and ("://" in settings.out or Path(settings.out).is_dir())
    if not seeds and (settings.restart or not may_exist):
        raise InputError("give a URL to start from, or --seeds FILE")
    elsewhere = sum(map(bool, (settings.scheduler, settings.mesos, has_client)))
    if elsewhere > 1:
        raise InputError("give only one of a scheduler, a Mesos master and a client")
    if not elsewhere:
        _check_browser(settings)
    if settings.mesos:
        from pipeline.clusters.mesos.master import Masters

        Masters(settings.mesos)
    _check_certificates(settings)
    host = urls.host_of(seeds[0].url) if seeds else ""
    out = settings.out or os.path.join("data", "crawls", re.sub(r"[^\w.-]", "_", host))
    files_at(out)
    return Plan(seeds, settings, out, not elsewhere)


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
    if settings.render != "none" and not find_browser(settings.browser):
        if settings.browser:
            raise InputError(not_found(settings.browser))
        if settings.render == "all":
            raise WavecrawlError(f"{not_found(None)}; or crawl with --render none")


def _check_certificates(settings: Settings) -> None:
    if settings.ca_file:
        try:
            ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            raise InputError(
                f"--ca-file {settings.ca_file} is not a file of PEM certificates"
            ) from None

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


@dataclass(frozen=True)
class Plan:
    seeds: list[Seed]
    settings: Settings
    out: str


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
    if not seeds and (not settings.out or settings.restart or not Path(settings.out).is_dir()):
        raise InputError("give a URL to start from, or --seeds FILE")
    if settings.scheduler and has_client:
        raise InputError("give either scheduler or client, not both")
    if not (settings.scheduler or has_client):
        _check_this_machine(settings)
    host = urls.host_of(seeds[0].url) if seeds else ""
    out = settings.out or os.path.join("data", "crawls", re.sub(r"[^\w.-]", "_", host))
    if "://" in out:
        raise InputError(f"--out {out} is not a folder on this machine")
    return Plan(seeds, settings, out)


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


def _check_this_machine(settings: Settings) -> None:
    if settings.render != "none" and not find_browser(settings.browser):
        if settings.browser:
            raise InputError(not_found(settings.browser))
        if settings.render == "all":
            raise WavecrawlError(f"{not_found(None)}; or crawl with --render none")
    if settings.ca_file:
        try:
            ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            raise InputError(
                f"--ca-file {settings.ca_file} is not a file of PEM certificates"
            ) from None

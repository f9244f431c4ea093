"""The state of a crawl, which each commit stores in the journal.

To add a field, declare it in `CrawlState` with a default. A journal that lacks it gives that.
"""

from __future__ import annotations

import dataclasses
import enum
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pipeline.core.links import LinkPolicy
from pipeline.core.parameters import ParameterRules
from pipeline.core.settings import Settings, parse_values
from pipeline.core.steering import Rule, Steering
from pipeline.core.wording import counted

#: Stands for the digest of the default handler where the user has written none.
FOLLOWS_LINKS = "built in"


class Outcome(enum.StrEnum):
    """How the last run ended. The values are stored, and `status` prints them."""

    RUNNING = "running"  # or the run was cut off
    FINISHED = "finished"
    INCOMPLETE = "incomplete"
    AT_PAGE_LIMIT = "at page limit"
    MAPPED = "mapped"  # `map` has ended, and tasks wait for the next `run`
    STOPPED = "stopped"  # by control
    INTERRUPTED = "interrupted"
    ERROR = "stopped by an error"


@dataclass(frozen=True)
class Totals:
    """How many rows of some kinds the tables hold."""

    links: int = 0
    renders: int = 0  # the failed ones too
    failed_renders: int = 0
    screenshots: int = 0


@dataclass(frozen=True)
class Gaps:
    """How many URLs, renders and sitemaps a crawl has not seen, by cause."""

    nofollow: int = 0
    unsafe: int = 0
    failed_renders: int = 0
    owed_renders: int = 0
    cut_renders: int = 0  # pages that had more to show when their budget ended
    logged_out: int = 0  # pages that asked for a login, although the crawl had one
    failed_sitemaps: int = 0
    disabled: int = 0  # URLs of the hosts that control has disabled


@dataclass(frozen=True)
class Shortfall:
    """Why a crawl does not cover its site, and what completes it. Each is a clause."""

    cause: str
    remedy: str
    refetch: bool = False  # even the pages that were answered must be asked for again


@dataclass(frozen=True)
class MovedSeed:
    """A seed that redirects to another site."""

    seed: str
    target: str
    section: str | None  # if only this part of the target's host came into scope


@dataclass(frozen=True)
class Estimate:
    """What the pages that `--render auto` has spared may hide. docs/rendering.md has the method."""

    pages_spared: int
    pages_sampled: int
    #: With 95% confidence, no more of the spared pages have links that need the browser.
    pages_at_most: int


@dataclass(frozen=True)
class Trap:
    """A family of URLs of which some are held back. docs/traps.md has the method."""

    pattern: str
    mark: str  # how its URLs grow, as a clause
    held: int
    sampled: int
    with_news: int  # those of the samples that brought something new
    is_decided: bool  # all the samples that it is due have been fetched
    examples: list[str]

    def as_json(self) -> dict[str, Any]:
        """Return a trap as `status --json` and the control page have it."""
        return dataclasses.asdict(self) | {"evidence": self.evidence()}

    def evidence(self) -> str:
        if not self.sampled:
            return f"{self.mark}, and its samples have yet to be fetched"
        found = f"{self.with_news or 'none'} of {counted(self.sampled, 'sample')} had anything new"
        return f"{self.mark}, and {found}{'' if self.is_decided else ' so far'}"


@dataclass(frozen=True)
class CrawlState:
    """What a resume and the readers of a folder need to know, beside the tables.

    A folder in which no run has committed anything has the defaults.
    """

    outcome: Outcome = Outcome.RUNNING
    updated: float | None = None  # in Unix time
    #: Counts the runs that began after the crawl had ended. A forced seed runs once in each.
    round: int = 0

    #: How the last run was set up. `settings` is what `Settings.storable` gave.
    settings: dict[str, Any] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)  # only their names
    has_proxy: bool = False
    has_handlers: bool = False
    #: The digest of the code that has made each handler's results. Format 1 has none.
    handler_digests: dict[str, str] = field(default_factory=dict)
    #: For each handler whose edit the stored results do not wholly follow, a sentence on why.
    outdated: dict[str, str] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)  # that `handlers.host` has named
    link_policy: LinkPolicy = field(default_factory=LinkPolicy)
    steering: Steering = field(default_factory=Steering)

    #: The number of pages in each `TaskState`, by its name in lower case.
    counts: Counter[str] = field(default_factory=Counter)
    totals: Totals = field(default_factory=Totals)
    #: The rows of each table in `records/`. It is empty unless those files are up to date.
    records: dict[str, int] = field(default_factory=dict)
    answered: bool = False  # some server has answered in some run
    has_read_links: bool = False  # some handler has asked for `page.links`

    pauses: dict[str, float] = field(default_factory=dict)  # until when, in Unix time, by host
    given_up: dict[str, str] = field(default_factory=dict)  # the reason, by origin
    try_again: list[str] = field(default_factory=list)  # origins whose failed pages are retried
    stale: list[int] = field(default_factory=list)  # tasks whose stored depth or parent is outdated

    traps: list[Trap] = field(default_factory=list)  # the largest

    #: What the crawl has missed. A run fills these in once it has run out of work.
    gaps: Gaps = field(default_factory=Gaps)
    shortfall: Shortfall | None = None
    moved: list[MovedSeed] = field(default_factory=list)
    linked_instead: str | None = None  # the other site to which alone the seeds link
    estimate: Estimate | None = None

    @property
    def is_new(self) -> bool:
        """Whether no run has committed its settings yet."""
        return not self.settings

    @property
    def has_resources(self) -> bool:
        """Whether the last run has recorded what its pages load."""
        return self.last_settings().records_resources(has_handlers=self.has_handlers)

    def last_settings(self) -> Settings:
        """Return the settings of the last run, with defaults for those that are not stored."""
        return Settings(**parse_values(self.settings))

    def next_round(self) -> int:
        """Return the round of the next run, which is the same if it resumes an unfinished one."""
        has_ended = self.outcome in (Outcome.FINISHED, Outcome.AT_PAGE_LIMIT, Outcome.INCOMPLETE)
        return self.round + 1 if has_ended else self.round

    def to_json(self) -> dict[str, Any]:
        plain = {spec.name: getattr(self, spec.name) for spec in dataclasses.fields(self)}
        for name, value in plain.items():
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                plain[name] = dataclasses.asdict(value)
        plain["link_policy"]["own_hosts"] = sorted(self.link_policy.own_hosts)
        return plain | {
            name: list(map(dataclasses.asdict, plain[name])) for name in ("moved", "traps")
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> CrawlState:
        names = [spec.name for spec in dataclasses.fields(cls)]
        values = {name: stored[name] for name in names if stored.get(name) is not None}
        for name in values.keys() & _DECODERS.keys():
            values[name] = _DECODERS[name](values[name])
        if values.get("settings"):  # format 1 has not recorded what its pages load
            values["settings"] = {"resources": False} | values["settings"]
        return cls(**values)


def _link_policy(stored: dict[str, Any]) -> LinkPolicy:
    rules = stored["parameters"]
    parameters = ParameterRules(
        tuple(rules["drop"]), tuple(rules["keep"]), rules["drops_well_known"]
    )
    return LinkPolicy(stored["has_login"], frozenset(stored["own_hosts"]), parameters)


def _estimate(stored: dict[str, Any]) -> Estimate:
    """Format 1 bounded the links. Its samples were not scrolled, so they back no bound on pages."""
    spared = stored["pages_spared"]
    return Estimate(spared, stored["pages_sampled"], stored.get("pages_at_most", spared))


#: These rebuild the fields whose types JSON does not have.
_DECODERS: dict[str, Any] = {
    "outcome": Outcome,
    "link_policy": _link_policy,
    "steering": lambda stored: Steering(
        **stored
        | {
            "rules": tuple(Rule(**rule) for rule in stored["rules"]),
            "released": tuple(stored.get("released", ())),
        }
    ),
    "counts": Counter,
    "totals": lambda stored: Totals(**stored),
    "gaps": lambda stored: Gaps(**stored),
    "shortfall": lambda stored: Shortfall(**stored),
    "moved": lambda stored: [MovedSeed(**seed) for seed in stored],
    "traps": lambda stored: [Trap(**trap) for trap in stored],
    "estimate": _estimate,
}

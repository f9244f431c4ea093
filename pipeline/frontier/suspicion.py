"""Tell which links of a page have the structure of a trap, and name the family of each.

Such a link is only a *suspect*. traps.py holds its family back if samples of it bring nothing new.
A page that brings nothing new is *barren*.
"""

from __future__ import annotations

import enum
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from pipeline.core import url_shapes, urls
from pipeline.core.parameters import ParameterRules
from pipeline.core.url_shapes import Pair
from pipeline.frontier.novelty import HostMemory

#: A parameter names pages if one page lists so many new values of it.
_MIN_LISTED = 3
#: A token in the path is taken for a session once it has stood before so many different pages.
_MIN_PAGES_BEHIND_A_TOKEN = 10


class Mark(enum.Enum):
    """The way in which a family's URLs grow. The names are stored, and users read the values."""

    COMBINED = "parameters are combined"
    DATES = "one date leads to the next"
    NUMBERS = "one number leads to the next"
    NESTED = "a URL is nested in a parameter"
    DEEPER = "relative links deepen the path"
    TOKEN = "a token is new in each link"
    IDLE = "the parameter changes nothing"


class Suspicion(NamedTuple):
    """The family to which a suspect belongs."""

    mark: Mark
    pattern: str


class Link(NamedTuple):
    """A URL in its parts."""

    url: str
    address: str
    pairs: frozenset[Pair]

    @classmethod
    def of(cls, url: str) -> Link:
        return cls(url, *url_shapes.split(url))

    def rest(self, pair: Pair | None = None) -> tuple[str, frozenset[Pair]]:
        """Return what a URL shares with those that differ from it only in this parameter."""
        return self.address, self.pairs - {pair}


class LinkJudge:
    """Judges the links of one page by what its host has shown before. `find` gives a URL's task."""

    def __init__(
        self,
        source: Link,
        deepens: bool,
        memory: HostMemory,
        parameters: ParameterRules,
        find: Callable[[str], int | None],
    ) -> None:
        self._source = source
        self._deepens = deepens
        self._memory = memory
        self._parameters = parameters
        self._find = find

    def learn_parameters(self, signature: int, task_id: int) -> list[str]:
        """Compare the page with those that differ in one parameter. Return the newly idle ones."""
        idle = []
        source, memory = self._source, self._memory
        for pair in source.pairs:
            for key in (("text", source.rest(pair)), ("text", source.rest(pair), pair[0])):
                other = memory.recall(key)
                if other is not None and memory.compare(pair[0], signature, other):
                    idle.append(pair[0])
            memory.note(("twin", source.rest(pair), pair[0]), task_id)
            memory.note(("text", source.rest(pair), pair[0]), signature)
        memory.note(("text", source.rest()), signature)
        return idle

    def find_news(self, links: list[Link]) -> list[bool]:
        """Say for each of the page's unseen links whether it leads to something new in kind.

        That is a new path, or a new value that may name a page.
        """
        memory = self._memory
        fresh = [
            [pair for pair in link.pairs - self._source.pairs if (link.address, pair) not in memory]
            for link in links
        ]
        fresh = [
            [pair for pair in pairs if not (_is_step(pair) or self._lists_known(link, pair))]
            for link, pairs in zip(links, fresh, strict=True)
        ]
        listed = Counter(
            (link.rest(pair), pair[0])
            for link, pairs in zip(links, fresh, strict=True)
            for pair in pairs
        )
        memory.add(
            ("names pages", url_shapes.shape_of(address), name)
            for ((address, _), name), count in listed.items()
            if count >= _MIN_LISTED
        )
        return list(map(self._is_news, links, fresh))

    def remember(self, link: Link, task_id: int | None) -> None:
        """Note the parts of a URL. One with a `task_id` may stand in for its twins."""
        self._memory.add(
            [link.address, *link.pairs, *((link.address, pair) for pair in link.pairs)]
        )
        self._memory.add(
            ("member", link.address, name, member)
            for name, value in link.pairs
            for member in url_shapes.members_of(value)
        )
        self._memory.add(("folder", each) for each in link.address.split("/")[4:])
        address = url_shapes.without_token_folder(link.address)
        if address and ("behind a token", address, link.pairs) not in self._memory:
            self._memory.add([("behind a token", address, link.pairs)])
            self._memory.count_up(("pages behind", address[: address.index("/*/")]))
        for pair in link.pairs:
            if task_id is not None and self._twin_mark(pair):
                self._memory.note(("twin", link.rest(pair), pair[0]), task_id)

    def suspect(self, link: Link, *, is_barren: bool) -> Suspicion | None:
        """Return the family of a link that is no news. `is_barren` is said of its page."""
        source = self._source
        changed = sorted(link.pairs - source.pairs)
        if any(self._parameters.keeps(name) for name, _ in changed):
            return None
        if duplicate := self.suspect_twin(link):
            return duplicate
        if pattern := self._session_pattern(link):
            return Suspicion(Mark.TOKEN, pattern)
        if is_barren and (chained := self._chain(link, changed)):
            return chained
        if is_barren and self._recombines(link):
            return Suspicion(Mark.COMBINED, "/".join([*link.address.split("/")[:4], "*", "*"]))
        is_next_page = len(changed) == 1 and url_shapes.is_paging(changed[0][0])
        refines = len(link.pairs) > 1 and link.pairs & source.pairs and not is_next_page
        carries = link.pairs >= source.pairs or any(
            url_shapes.split(f"?{unquote(value)}")[1] == source.pairs for _, value in changed
        )
        echoes = link.address != source.address and source.pairs and carries
        if not (refines or echoes or (is_barren and link.pairs)):
            return None
        added = f"{changed[0][0]}=*" if changed else ""
        return Suspicion(Mark.COMBINED, f"{url_shapes.shape_of(link.address)}?*{added}")

    def suspect_twin(self, link: Link, task_id: int | None = None) -> Suspicion | None:
        """Return the family of a link that may be another name for a known page."""
        for pair in sorted(link.pairs):
            mark = self._twin_mark(pair)
            if mark and twin_of(link, pair, self._memory, self._find) not in (None, task_id):
                return Suspicion(mark, f"{urls.origin_of(link.address)}/*?{pair[0]}=*")
        return None

    def _names_pages(self, name: str) -> bool:
        return url_shapes.names_a_page(name) or self._parameters.keeps(name)

    def _session_pattern(self, link: Link) -> str | None:
        """Return the pattern of a link that is a known page behind another token in its path."""
        address = url_shapes.without_token_folder(link.address)
        if address is None or ("behind a token", address, link.pairs) not in self._memory:
            return None
        folder = address[: address.index("/*/")]
        is_session = (
            self._memory.recall(("pages behind", folder)) or 0
        ) >= _MIN_PAGES_BEHIND_A_TOKEN
        return f"{folder}/*" if is_session else None

    def _recombines(self, link: Link) -> bool:
        """Say whether a path is only known folders of its page's section in a new combination."""
        section, *rest = link.address.rstrip("/").split("/")[3:] or [""]
        is_near = self._source.address.split("/")[3] == section
        are_known = (("folder", each) in self._memory and not each.isdecimal() for each in rest)
        return is_near and len(rest) > 1 and not link.pairs and all(are_known)

    def _lists_known(self, link: Link, pair: Pair) -> bool:
        """Say whether a value only lists known values of its parameter in a new way."""
        members = url_shapes.members_of(pair[1])
        return len(members) > 1 and all(
            ("member", link.address, pair[0], member) in self._memory for member in members
        )

    def _twin_mark(self, pair: Pair) -> Mark | None:
        """Return why URLs that differ only in this parameter may be one page, if they may."""
        name, value = pair
        if url_shapes.is_paging(name) or self._names_pages(name):
            return Mark.TOKEN if "sess" in name.lower() and url_shapes.is_token(value) else None
        if url_shapes.is_token(value):
            return Mark.TOKEN
        return Mark.IDLE if self._memory.changes_nothing(name) else None

    def _is_news(self, link: Link, fresh: list[Pair]) -> bool:
        address = link.address
        is_step = url_shapes.without_date(address) or url_shapes.without_page_number(address)
        if (
            is_step
            or self._is_deeper(link)
            or self._recombines(link)
            or self._session_pattern(link)
        ):
            return False
        if not link.pairs or not (address in self._memory or self._find(address) is not None):
            return True
        if len(link.pairs) == 1 and all(self._names_pages(name) for name, _ in link.pairs):
            return self.suspect_twin(link) is None  # even if its page has the same `id`
        return any(self._may_name_a_page(link, pair) for pair in fresh)

    def _may_name_a_page(self, link: Link, pair: Pair) -> bool:
        name, value = pair
        is_listed = ("names pages", url_shapes.shape_of(link.address), name) in self._memory
        if self._twin_mark(pair) and not (is_listed and url_shapes.is_token(value)):
            return False
        if is_listed or self._names_pages(name):
            return True
        # A value that the page's own URL has only says where the reader comes from.
        own_words = {*self._source.address.split("/"), *(each for _, each in self._source.pairs)}
        is_new = url_shapes.is_plain(value) and pair not in self._memory and value not in own_words
        return is_new and not self._counts_on(link, pair)

    def _counts_on(self, link: Link, pair: Pair) -> bool:
        """Say whether a link is its page's own URL, with a number that is one higher or lower."""
        name, value = pair
        if not re.fullmatch("-?[0-9]{1,18}", value):
            return False
        neighbours = ((name, str(int(value) + step)) for step in (1, -1))
        source = self._source
        return any(
            each in source.pairs and source.rest(each) == link.rest(pair) for each in neighbours
        )

    def _is_deeper(self, link: Link) -> bool:
        folder = self._source.address.rpartition("/")[0]
        return self._deepens and link.address.startswith(f"{folder}/")

    def _chain(self, link: Link, changed: list[Pair]) -> Suspicion | None:
        """Return the family of a link that carries on from its page, one step at a time."""
        shape = url_shapes.shape_of(link.address)
        if self._is_deeper(link):
            return Suspicion(Mark.DEEPER, "/".join([*link.address.split("/")[:4], "*"]))
        has_date = url_shapes.without_date(self._source.address) or any(
            url_shapes.is_date(*pair) for pair in self._source.pairs - link.pairs
        )
        for name, value in changed:
            if url_shapes.nests(value):
                return Suspicion(Mark.NESTED, f"{urls.origin_of(shape)}/*?{name}=*")
            if has_date and url_shapes.is_date(name, value):
                return Suspicion(Mark.DATES, f"{shape}?*{name}=*")
        if dateless := url_shapes.without_date(link.address):
            return Suspicion(Mark.DATES, dateless)
        if unnumbered := url_shapes.without_page_number(link.address):
            return Suspicion(Mark.NUMBERS, unnumbered)
        if len(changed) == 1:
            is_only_page = len(link.pairs) == 1 and url_shapes.is_paging(changed[0][0])
            # The values of a filter, which a page lists side by side, may be neighbours too.
            is_listed = ("names pages", shape, changed[0][0]) in self._memory
            if is_only_page or (self._counts_on(link, changed[0]) and not is_listed):
                return Suspicion(Mark.NUMBERS, f"{link.address}?*{changed[0][0]}=*")
        return None


def twin_of(
    link: Link, pair: Pair, memory: HostMemory, find: Callable[[str], int | None]
) -> int | None:
    """Return the task whose URL is the same but for this parameter, or lacks it.

    A signature covers every parameter, so a signed URL has none, unless that is the signature.
    """
    without = ParameterRules(drop=(pair[0],)).cleaned(link.url)
    if without == link.url and pair[0] not in ("s", "token"):  # which may as well be a session
        return None
    bare = None if without == link.url else find(without)
    return memory.recall(("twin", link.rest(pair), pair[0])) if bare is None else bare


def _is_step(pair: Pair) -> bool:
    """Say whether a parameter is of a kind that always has a further value."""
    name, value = pair
    return url_shapes.is_date(name, value) or url_shapes.is_paging(name) or url_shapes.nests(value)

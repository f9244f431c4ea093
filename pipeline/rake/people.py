"""Who is the same person: those who share a profile link or an email, transitively."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from networkx.utils import UnionFind

from pipeline.rake import ids


def merge(
    people: Mapping[str, ids.Person], emails: Mapping[str, Iterable[str]]
) -> tuple[dict[str, str], dict[str, ids.Person]]:
    """The id that is kept for each, and the merged profile of each id that is kept."""
    groups: UnionFind[str] = UnionFind()
    shared = {
        key.lower() for key, each in people.items() if each.get("github_type") == "Organization"
    }
    for person, fields in people.items():
        links = [
            person,
            *(
                each
                for each in map(fields.get, ids.PROFILES)
                if each and each.lower() not in shared
            ),
        ]
        # Logins and addresses are the same in any letter case; mere names are not.
        marks = [link.lower() for link in links if not link.startswith("name:")]
        groups.union(person, *marks, *(f"mailto://{email}" for email in emails[person] if email))
    kept, profiles = dict[str, str](), dict[str, ids.Person]()
    best: dict[object, str] = {}
    for person in sorted(people, key=_rank):
        kept[person] = own = best.setdefault(groups[person], person)
        profiles[own] = people[person] | profiles.get(own, {})
    return kept, profiles


def _rank(person: str) -> tuple[int, str]:
    starts = (*ids.PROFILES.values(), "")
    return next(n for n, start in enumerate(starts) if person.startswith(start)), person

"""This module merges the identities that share a profile link or an email, transitively."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from networkx.utils import UnionFind

from pipeline.rake import ids


def merge(
    people: Mapping[str, ids.Person], emails: Mapping[str, Iterable[str]]
) -> tuple[dict[str, str], dict[str, ids.Person]]:
    """Return the id that is kept for each identity, and the merged profile of each kept id.

    A link to a GitHub organization joins nobody, since its members all give that link.
    """
    groups: UnionFind[str] = UnionFind()
    organizations = {
        key.lower() for key, each in people.items() if each.get("github_type") == "Organization"
    }
    for person, fields in people.items():
        links = [person]
        for link in map(fields.get, ids.PROFILES):
            if link and link.lower() not in organizations:
                links.append(link)
        # Logins and addresses are the same in any letter case; mere names are not.
        aliases = [link.lower() for link in links if not link.startswith("name:")]
        groups.union(person, *aliases, *(f"mailto://{email}" for email in emails[person] if email))
    kept: dict[str, str] = {}
    profiles: dict[str, ids.Person] = {}
    best: dict[object, str] = {}
    for person in sorted(people, key=_rank):
        kept_id = best.setdefault(groups[person], person)
        kept[person] = kept_id
        profiles[kept_id] = people[person] | profiles.get(kept_id, {})
    return kept, profiles


def _rank(person: str) -> tuple[int, str]:
    """Return a sort key that puts npm's ids first, then GitHub's, then GitLab's, then the rest."""
    starts = (*ids.PROFILES.values(), "")
    return next(n for n, start in enumerate(starts) if person.startswith(start)), person

"""This module joins the records of a rake's crawl into the contents of the output files."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import urlsplit

from pipeline import Crawl
from pipeline.rake import ids, people, versions

Json = dict[str, Any]


class Results:
    """What a rake has collected, in the shapes of the files.

    `packages`, `repos`, `people` and `errors` are the files in `raw/`, and the methods derive the
    others. Nothing here depends on the order in which the responses came.
    """

    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._record_names = crawl.status()["records"]
        # A repository's path is the same in any letter case, and one spelling is kept.
        self._spellings = {row["id"].lower(): row["id"] for row in self._rows("repos")}
        self.blessed = {
            row["entry"]: {"type": row["type"], "url": self._spelt(row["url"])}
            for row in self._rows("blessed")
        }
        self._ranges: dict[str, str] = {row["wanted"]: row["id"] for row in self._rows("ranges")}
        self._maintainers: dict[str, str] = {}
        self.packages = self._packages()
        self.repos = self._repos()
        rows = list(map(_without_mentions_of_organization, self._rows("people")))
        self.people = {
            row["id"]: _fields(row.get("mention")) | _fields(row.get("profile")) for row in rows
        }
        self._kept, self._profiles = people.merge(self.people, {r["id"]: r["emails"] for r in rows})
        self.errors = self._errors()

    def projects(self) -> Json:
        """Return each package without its relations, and each repository that no package names."""
        relations = ("dependencies", "dependents", "people")
        own = {
            package: {name: value for name, value in fields.items() if name not in relations}
            for package, fields in self.packages.items()
        }
        return own | {name: {} for name, repo in self.repos.items() if not repo["package"]}

    def network(self) -> Json:
        """Return each project's collected dependencies and dependents, and its owner."""
        network: dict[str, Json] = {}
        projects = self.projects()
        for project in projects:
            package = self.packages.get(project, {"dependencies": [], "dependents": []})
            node: Json = {
                name: self._collected(package[name], projects, project)
                for name in ("dependencies", "dependents")
                if name in package
            }
            repo = self.repos.get(package.get("repository", project), {"people": []})
            owners = [each["person"] for each in repo["people"] if "owner" in each["tags"]]
            if owner := next(iter(owners), self._maintainers.get(project)):
                node["owner"] = self._kept[owner]
            network[project] = node
        return network

    def organizations(self, network: Json) -> Json:
        """Return the merged profile of each owner in the network."""
        return {n["owner"]: self._profiles[n["owner"]] for n in network.values() if "owner" in n}

    def _rows(self, name: str) -> list[Json]:
        if name not in self._record_names:
            return []
        rows = self._crawl.sql(f"select to_json(row) as row from records.{name} row")["row"]
        return list(map(json.loads, rows))

    def _spelt(self, project: str) -> str:
        """Return a repository's id in the spelling that is kept. Any other id stays as it is."""
        return str(self._spellings.get(project.lower(), project))

    def _collected(self, wanted: list[str], projects: Json, own: str) -> list[str]:
        """Return those of the `wanted` ids that were collected as projects.

        A repository that packages name is no project itself, so those packages stand for it.
        """
        found = {each for each in wanted if each in projects}
        for each in wanted:
            if each in self.repos:
                found |= set(self.repos[each]["package"]) - {own}
        return sorted(found)

    def _resolve(self, name: str, wanted: str) -> str:
        """Return the id of the version that a range was resolved to, or a stand-in for it."""
        version = versions.exact(wanted)
        unfound = ids.package(name, version) if version else f"npm-unresolvable://{name}@{wanted}"
        return self._ranges.get(f"{name}@{wanted}", unfound)

    def _packages(self) -> Json:
        packages = {}
        for row in self._rows("packages"):
            fields = json.loads(row["json"])
            packages[row["id"]] = fields
            self._maintainers[row["id"]] = row["maintainer"]
            if "repository" in fields:
                fields["repository"] = self._spelt(fields["repository"])
            wanted = fields["dependencies"]
            fields["dependencies"] = sorted(
                {self._spelt(w) if isinstance(w, str) else self._resolve(*w) for w in wanted}
            )
        lists = {row["name"]: row["wanted"] for row in self._rows("dependents")}
        releases = {row["wanted"]: row["id"] for row in self._rows("releases")}
        for row in self._rows("listed"):
            if row["name"] in lists:
                found = {
                    releases.get(each) or self._resolve(*each.rsplit("@", 1))
                    for each in lists[row["name"]]
                }
                packages[row["id"]]["dependents"] = sorted(found)
        return packages

    def _repos(self) -> Json:
        repos: Json = {}
        for row in self._rows("repos"):
            roles = {tag: set(row.get(tag) or ()) for tag in ("contributor", "owner")}
            repos[self._spelt(row["id"])] = {
                "package": [],
                "people": [
                    {"person": person, "tags": [tag for tag in roles if person in roles[tag]]}
                    for person in sorted(set().union(*roles.values()))
                ],
            }
        for package, fields in sorted(self.packages.items()):
            if "repository" in fields:
                repos[fields["repository"]]["package"].append(package)
        return repos

    def _errors(self) -> list[Json]:
        """Return the errors that handlers recorded, and one for each task that did not succeed."""
        lines = [row["line"] for row in self._rows("faults")]
        rows = self._crawl.sql("""
            select to_json({key: key, status: status, error: error, skipped: skipped,
                redirect_to: redirect_to}) as row from pages
            where error is not null or skipped is not null
                or status >= 300 and not (status = 404 and handler = 'claimed_manifest')
                and coalesce(key || ' > ' || redirect_to, '') not in (select key from pages)
        """)["row"]
        for row in map(json.loads, rows):
            # The key begins with the task's JSON, and a redirect may have added to it.
            about = json.JSONDecoder().raw_decode(row["key"])[0]
            error = row["error"] or row["skipped"] or f"status {row['status']}"
            if row["redirect_to"]:
                error = f"its redirect to {urlsplit(row['redirect_to']).hostname} is not followed"
            is_transient = row["error"] or row["status"] >= 500 or row["status"] in (408, 429)
            line = about | {"error": error}
            if not is_transient:
                line["unrecoverable"] = True
            lines.append(json.dumps(line))
        return list(map(json.loads, sorted(set(lines))))


def _fields(stored: Json | None) -> ids.Person:
    return {name: value for name, value in (stored or {}).items() if value is not None}


def _without_mentions_of_organization(row: Json) -> Json:
    """Keep only an organization's own profile, and drop what manifests say of it.

    Authors give their organization's page as their own, which must not make them one person.
    """
    profile = _fields(row.get("profile"))
    if profile.get("github_type") != "Organization":
        return row
    return row | {"mention": None, "emails": [ids.email_of(profile)]}

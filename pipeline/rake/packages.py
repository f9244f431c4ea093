"""The npm registry, for packages and their dependencies, and ecosyste.ms, for their dependents."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pipeline import Page, Record, Skip, Task
from pipeline.rake import ids, versions
from pipeline.rake.blessed import Entry
from pipeline.rake.effects import Effects, answer, ask, describe, fault, items, next_page, onward
from pipeline.rake.forges import Forges

_DEPENDENT_DAYS = 7
#: The types of task that read a package's document. Of these two, the dependencies are followed.
_BLESSED, _DEPENDENCY = "blessed", "dependency"
#: The dependencies of the first are resolved by the second, which collects nothing.
_DEPENDENT, _RANGE = "dependent", "range"
_ROLES = {
    "author": ("author", False),
    "contributor": ("contributors", False),
    "maintainer": ("maintainers", True),
    "publishedBy": ("_npmUser", True),
}


@dataclass(frozen=True)
class Packages:
    registries: dict[str, str]  # by scope; "" for the rest
    dependents_api: str
    forges: Forges

    def seed(self, entry: Entry) -> Task:
        if entry.repository:
            about = {"type": _BLESSED, "blessed": entry.written, "repoURL": entry.repository}
            return ask(None, "blessed_repository", about)
        return self._version(_BLESSED, entry.name, entry.wanted, blessed=entry.written)

    def blessed_repository(self, page: Page) -> Effects:
        repository = page.task.data["repoURL"]
        yield Record(
            "blessed", {"entry": page.task.data["blessed"], "type": "repo", "url": repository}
        )
        yield from self.forges.repository(repository)
        url = f"{self._lookup}?repository_url={quote(repository.removeprefix('git+'), safe='')}"
        yield ask(url, "repository_packages", {"type": "repo-packages", "repoURL": repository})

    def repository_packages(self, page: Page) -> Effects:
        for item in _of_npm(page):
            yield self._version(_BLESSED, item["name"], "*")
        yield from next_page(page)

    def document(self, page: Page) -> Effects:
        document, about = answer(page, dict), page.task.data
        kind, name, wanted = about["type"], about["name"], about["range"]
        if not (isinstance(document.get("versions"), dict) and document["versions"]):
            raise Skip("the package is unpublished")
        version = versions.pick(document, wanted)
        if version is None and kind == _DEPENDENT:  # ecosyste.ms knows of another release
            version = versions.pick(document, "*")
        if version is None:
            raise Skip("no version satisfies the range")
        package, manifest = ids.package(name, version), document["versions"][version]
        table = "releases" if kind == _DEPENDENT else "ranges"
        yield Record(table, {"wanted": f"{name}@{wanted}", "id": package}, key="wanted")
        if kind == _RANGE:
            return
        if "blessed" in about:
            yield Record("blessed", {"entry": about["blessed"], "type": "package", "url": package})
        if kind != _DEPENDENCY:
            yield Record("listed", {"id": package, "name": name}, key="id")
            url = f"{self._lookup}?purl={quote(f'pkg:npm/{name}', safe='')}"
            lookup = {"type": "npm-lookup", "name": name}
            yield ask(url, "lookup", lookup, deeper=kind == _DEPENDENT)
        yield from self._collect(package, name, version, manifest, document)
        for dependency, written in _dependencies(manifest).items():
            yield from self._depend(dependency, written, follows=kind != _DEPENDENT)

    def lookup(self, page: Page) -> Effects:
        about = page.task.data | {"type": "npm-dependents"}
        found = [item for item in _of_npm(page) if item.get("dependent_packages_url")]
        if not found:
            yield Record("dependents", {"name": about["name"], "wanted": []}, key="name")
        for item in found[:1]:
            url = page.resolve(item["dependent_packages_url"])
            url += f"{'&' if '?' in url else '?'}kind=runtime&sort=name&order=asc&per_page=100"
            yield onward(page, ask(url, "dependents", about, _DEPENDENT_DAYS))

    def dependents(self, page: Page) -> Effects:
        found = [
            (item["name"], versions.exact(str(item.get("latest_release_number"))) or "*")
            for item in _of_npm(page)
        ]
        row = {"name": page.task.data["name"], "wanted": [f"{name}@{v}" for name, v in found]}
        yield Record("dependents", row, key="name")
        for name, version in found:
            yield self._version(_DEPENDENT, name, version)
        yield from next_page(page)

    @property
    def _lookup(self) -> str:
        return f"{self.dependents_api}/packages/lookup"

    def _version(self, kind: str, name: str, wanted: str, **more: str) -> Task:
        registry = self.registries.get(name.partition("/")[0]) or self.registries[""]
        about = {"type": kind, **more, "name": name, "range": wanted}
        return ask(f"{registry}/{name.replace('/', '%2f')}", "document", about)

    def _depend(self, name: str, written: str, *, follows: bool) -> Effects:
        if target := versions.target(name, written):
            if follows or not versions.exact(target[1]):
                yield self._version(_DEPENDENCY if follows else _RANGE, *target)
        elif follows and (repository := _repository(written)):
            yield from self.forges.repository(repository)
        elif follows:
            about = {"type": _DEPENDENCY, "name": name, "range": written}
            yield fault(about, "it is neither in the registry nor a repository")

    def _collect(
        self,
        package: str,
        name: str,
        version: str,
        manifest: dict[str, Any],
        document: dict[str, Any],
    ) -> Effects:
        tags: dict[str, set[str]] = {}  # by person, in the order of the manifest
        maintainers = []
        for tag, fields in _people({"maintainers": document.get("maintainers")} | manifest):
            if person := ids.person_id(fields):
                tags.setdefault(person, set()).add(tag)
                maintainers += [person] * (tag == "maintainer")
                yield describe(person, fields)
                for link in filter(None, map(fields.get, ids.PROFILES)):
                    yield from self.forges.profile(link)
        project = _project(manifest) | {"name": name, "version": version}
        project["time"] = (
            times.get(version) if isinstance(times := document.get("time"), dict) else None
        )
        project["people"] = [{"person": each, "tags": sorted(tags[each])} for each in sorted(tags)]
        project["dependencies"] = [
            versions.target(dependency, written) or _repository(written) or written
            for dependency, written in _dependencies(manifest).items()
        ]
        if repository := ids.repository(manifest.get("repository")):
            project["repository"] = repository
            yield from self.forges.repository(repository)
        # As text, since manifests agree on the type of no field.
        row = {
            "id": package,
            "json": json.dumps(project),
            "maintainer": next(iter(maintainers), ""),
        }
        yield Record("packages", row, key="id")


def _of_npm(page: Page) -> list[dict[str, Any]]:
    found = (item for item in items(page) if item.get("ecosystem", "npm") == "npm")
    return [item for item in found if ids.is_name(item.get("name"))]


def _repository(written: str) -> str | None:
    """Unlike in `repository`, a web address may be that of a tarball here."""
    is_tarball = (
        written.partition("#")[0].endswith((".tgz", ".tar.gz", ".tar", ".zip"))
        or "/tarball/" in written
    )
    return None if is_tarball else ids.repository(written)


def _dependencies(manifest: dict[str, Any]) -> dict[str, str]:
    groups = (manifest.get(name) for name in ("dependencies", "optionalDependencies"))
    pairs = (pair for group in groups if isinstance(group, dict) for pair in group.items())
    return {name: written if isinstance(written, str) else "*" for name, written in pairs}


def _people(manifest: dict[str, Any]) -> Iterator[tuple[str, ids.Person]]:
    for tag, (field, is_account) in _ROLES.items():
        for written in _listed(manifest.get(field)):
            yield tag, ids.person(written, is_account=is_account)


def _project(manifest: dict[str, Any]) -> dict[str, Any]:
    bugs, keywords = manifest.get("bugs"), manifest.get("keywords")
    keywords = (
        re.findall(r"[^,\s][^,]*", keywords) if isinstance(keywords, str) else _listed(keywords)
    )
    older = (
        each.get("type") if isinstance(each, dict) else each
        for each in _listed(manifest.get("licenses"))
    )
    funding = [
        {"url": each} if isinstance(each, str) else each
        for each in _listed(manifest.get("funding"))
    ]
    return {
        "description": manifest.get("description"),
        "keywords": sorted(keywords, key=str),
        "homepage": manifest.get("homepage"),
        "bugs": bugs.get("url", bugs) if isinstance(bugs, dict) else bugs,
        "license": manifest.get("license") or " OR ".join(map(str, older)) or "UNLICENSED",
        "funding": sorted(
            funding, key=lambda each: str(each.get("url") if isinstance(each, dict) else each)
        ),
    }


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]

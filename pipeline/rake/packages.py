"""These handlers read packages from the npm registry, and their dependents from ecosyste.ms."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pipeline import Page, Record, Skip, Task
from pipeline.rake import ids, versions
from pipeline.rake.effects import (
    Effects,
    error_record,
    make_task,
    next_page,
    on_same_host,
    person_record,
    read_json,
    read_objects,
)
from pipeline.rake.forges import Forges

_DEPENDENT_DAYS = 7  # for which a cached list of dependents is used

#: These are the types of task that read a package's document.
_BLESSED = "blessed"  # its dependencies are followed, and its dependents are listed
_DEPENDENCY = "dependency"  # its dependencies are followed
_DEPENDENT = "dependent"  # its dependents are listed, and its dependencies are only resolved
_RANGE = "range"  # it resolves a dependent's dependency to a version, and collects nothing

#: For each tag of a person: the manifest's field, and whether that holds npm accounts.
_ROLES = {
    "author": ("author", False),
    "contributor": ("contributors", False),
    "maintainer": ("maintainers", True),
    "publishedBy": ("_npmUser", True),
}


@dataclass(frozen=True)
class Packages:
    """The handlers for packages, with the addresses of the registries and of ecosyste.ms."""

    registries: dict[str, str]  # by scope; "" for the rest
    dependents_api: str
    forges: Forges
    #: The scopes, or "", whose registry has a password, and so may serve npm's private packages.
    guarded: frozenset[str] = frozenset()
    shares_names: bool = False  # ecosyste.ms may be asked about what may be private

    def handlers(self) -> list[Callable[[Page], Effects]]:
        """Return the methods that are handlers. Tasks refer to each by the method's name."""
        return [self.document, self.lookup, self.dependents]

    def blessed_task(self, name: str, wanted: str, **more: Any) -> Task:
        return self._version_task(_BLESSED, name, wanted, **more)

    def document_url(self, name: str) -> str:
        return f"{self.registries[self._scope_of(name)]}/{name.replace('/', '%2f')}"

    def document(self, page: Page) -> Effects:
        """Pick the wanted version from a package's document, and go on by the task's type."""
        document = read_json(page, dict)
        about = page.task.data
        kind, name, wanted = about["type"], about["name"], about["range"]
        if not (isinstance(document.get("versions"), dict) and document["versions"]):
            raise Skip("the package is unpublished")
        version = versions.pick(document, wanted)
        if version is None and kind == _DEPENDENT:  # ecosyste.ms knows of another release
            version = versions.pick(document, "*")
        if version is None:
            raise Skip("no version satisfies the range")
        package = ids.package(name, version)
        manifest = document["versions"][version]
        table = "releases" if kind == _DEPENDENT else "ranges"
        yield Record(table, {"wanted": f"{name}@{wanted}", "id": package}, key="wanted")
        if kind == _RANGE:
            return
        if "blessed" in about:
            yield Record("blessed", {"entry": about["blessed"], "type": "package", "url": package})
        if kind != _DEPENDENCY:
            yield Record("listed", {"id": package, "name": name}, key="id")
            yield self._look_up(about, manifest)
        yield from self._collect(package, name, version, manifest, document)
        for dependency, written in _dependencies(manifest).items():
            yield from self._depend(dependency, written, follows=kind != _DEPENDENT)

    def lookup(self, page: Page) -> Effects:
        """Find the URL at which ecosyste.ms lists a package's dependents, and request that."""
        about = page.task.data | {"type": "npm-dependents"}
        found = [item for item in npm_packages(page) if item.get("dependent_packages_url")]
        if not found:
            unknown = "ecosyste.ms has not indexed it, so its dependents are unknown"
            yield error_record(about, f"{unknown}; a run on another day may find them")
            return
        url = page.resolve(found[0]["dependent_packages_url"])
        url += f"{'&' if '?' in url else '?'}kind=runtime&sort=name&order=asc&per_page=100"
        yield on_same_host(page, make_task(url, "dependents", about, _DEPENDENT_DAYS))

    def dependents(self, page: Page) -> Effects:
        found = [
            (item["name"], versions.exact(str(item.get("latest_release_number"))) or "*")
            for item in npm_packages(page)
        ]
        row = {"name": page.task.data["name"], "wanted": [f"{name}@{v}" for name, v in found]}
        yield Record("dependents", row, key="name")
        for name, version in found:
            yield self._version_task(_DEPENDENT, name, version)
        yield from next_page(page)

    @property
    def lookup_url(self) -> str:
        return f"{self.dependents_api}/packages/lookup"

    def _scope_of(self, name: str) -> str:
        """Return the key in `registries` for a package."""
        scope = name.partition("/")[0]
        return scope if scope in self.registries else ""

    def _version_task(self, kind: str, name: str, wanted: str, **more: Any) -> Task:
        about = {"type": kind, **more, "name": name, "range": wanted}
        return make_task(self.document_url(name), "document", about)

    def _look_up(self, about: dict[str, Any], manifest: dict[str, Any]) -> Task | Record:
        """Return the task that asks ecosyste.ms about a package, unless its name may be secret."""
        name = about["name"]
        lookup = {"type": "npm-lookup", "name": name}
        is_dependent = about["type"] == _DEPENDENT
        is_from_there = is_dependent or about.get("is_public")
        if not (is_from_there or self.shares_names or self._is_public(name, manifest)):
            remedy = "if it is public, give --share-names"
            return error_record(lookup, f"it may be private, so ecosyste.ms is not asked; {remedy}")
        url = f"{self.lookup_url}?purl={quote(f'pkg:npm/{name}', safe='')}"
        return make_task(url, "lookup", lookup, deeper=is_dependent)

    def _is_public(self, name: str, manifest: dict[str, Any]) -> bool:
        """Say whether a version is surely in npm's public registry, whichever has served it.

        npm signs all that it holds, and a mirror passes that on. Of its scoped packages, one that
        was fetched with a password may be private all the same.
        """
        given = (manifest.get(field) for field in ("dist", "publishConfig"))
        dist, config = (each if isinstance(each, dict) else {} for each in given)
        is_signed = bool(dist.get("signatures") or dist.get("npm-signature"))
        is_guarded = name.startswith("@") and self._scope_of(name) in self.guarded
        access = config.get("access", "restricted" if is_guarded else "public")
        return is_signed and access == "public"

    def _depend(self, name: str, written: str, *, follows: bool) -> Effects:
        """Yield the task for one dependency. Unless it `follows`, only a range is resolved."""
        if target := versions.target(name, written):
            if follows or not versions.exact(target[1]):
                yield self._version_task(_DEPENDENCY if follows else _RANGE, *target)
        elif follows and (repository := _repository(written)):
            yield from self.forges.repository(repository)
        elif follows:
            about = {"type": _DEPENDENCY, "name": name, "range": written}
            yield error_record(about, "it is neither in the registry nor a repository")

    def _collect(
        self,
        package: str,
        name: str,
        version: str,
        manifest: dict[str, Any],
        document: dict[str, Any],
    ) -> Effects:
        """Yield the records of a package and its people, and the tasks that tell more of them."""
        tags: dict[str, set[str]] = {}  # by person, in the order of the manifest
        maintainers = []
        for tag, fields in _people({"maintainers": document.get("maintainers")} | manifest):
            if person := ids.person_id(fields):
                tags.setdefault(person, set()).add(tag)
                if tag == "maintainer":
                    maintainers.append(person)
                yield person_record(person, fields)
                for link in filter(None, map(fields.get, ids.PROFILES)):
                    yield from self.forges.profile(link)
        project = _project(manifest) | {"name": name, "version": version}
        times = document.get("time")
        project["time"] = times.get(version) if isinstance(times, dict) else None
        project["people"] = [{"person": each, "tags": sorted(tags[each])} for each in sorted(tags)]
        project["dependencies"] = [
            versions.target(dependency, written) or _repository(written) or written
            for dependency, written in _dependencies(manifest).items()
        ]
        if repository := ids.repository(manifest.get("repository")):
            project["repository"] = repository
            yield from self.forges.repository(repository)
        # The fields are stored as JSON text, since manifests do not agree on any field's type.
        row = {
            "id": package,
            "json": json.dumps(project),
            "maintainer": next(iter(maintainers), ""),
        }
        yield Record("packages", row, key="id")


def npm_packages(page: Page) -> list[dict[str, Any]]:
    found = (item for item in read_objects(page) if item.get("ecosystem", "npm") == "npm")
    return [item for item in found if ids.is_name(item.get("name"))]


def _repository(written: str) -> str | None:
    """Return the repository that a dependency names, or None, as for the URL of a tarball."""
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
        for written in _as_list(manifest.get(field)):
            if not ids.is_bot(written):
                yield tag, ids.person(written, is_account=is_account)


def _project(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a manifest's descriptive fields, with the older forms of each brought into one."""
    bugs, keywords = manifest.get("bugs"), manifest.get("keywords")
    keywords = (
        re.findall(r"[^,\s][^,]*", keywords) if isinstance(keywords, str) else _as_list(keywords)
    )
    older_licenses = (
        each.get("type") if isinstance(each, dict) else each
        for each in _as_list(manifest.get("licenses"))
    )
    funding = [
        {"url": each} if isinstance(each, str) else each
        for each in _as_list(manifest.get("funding"))
    ]
    return {
        "description": manifest.get("description"),
        "keywords": sorted(keywords, key=str),
        "homepage": manifest.get("homepage"),
        "bugs": bugs.get("url", bugs) if isinstance(bugs, dict) else bugs,
        "license": manifest.get("license") or " OR ".join(map(str, older_licenses)) or "UNLICENSED",
        "funding": sorted(
            funding, key=lambda each: str(each.get("url") if isinstance(each, dict) else each)
        ),
    }


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]

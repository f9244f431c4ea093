"""These handlers find the packages of a blessed repository.

Any package can name any repository as its own, and ecosyste.ms lists all that do. So a package
counts only if the repository names it in turn, in a package.json.
"""

from __future__ import annotations

import base64
import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pipeline import Page, Record, Skip, Task
from pipeline.rake import versions
from pipeline.rake.blessed import Entry
from pipeline.rake.effects import Effects, error_record, make_task, next_page, read_json
from pipeline.rake.packages import Packages, npm_packages

#: The type of the tasks that look for a package.json.
_CLAIM = "repo-claim"
#: A package.json in such a folder is a sample or a copy, whose name anyone may have published.
_NOT_ITS_OWN = re.compile(
    r"(?i)(?:^|/)_*(?:tests?|fixtures?|examples?|samples?|demos?|vendor|node_modules)_*/"
)


@dataclass(frozen=True)
class Repositories:
    """The handlers that lead from a blessed repository to its packages, in their order."""

    packages: Packages

    def handlers(self) -> list[Callable[[Page], Effects]]:
        """Return the methods that are handlers. Tasks refer to each by the method's name."""
        return [
            self.blessed_repository,
            self.visibility,
            self.claimants,
            self.claimant_document,
            self.claimed_manifest,
        ]

    def seed(self, entry: Entry) -> Task:
        if not entry.repository:
            return self.packages.blessed_task(entry.name, entry.wanted, blessed=entry.written)
        about = {"type": "blessed", "blessed": entry.written, "repoURL": entry.repository}
        return make_task(None, "blessed_repository", about)

    def blessed_repository(self, page: Page) -> Effects:
        repository = page.task.data["repoURL"]
        row = {"entry": page.task.data["blessed"], "type": "repo", "url": repository}
        yield Record("blessed", row)
        yield from self.packages.forges.repository(repository)
        about = {"type": "repo-visibility", "repoURL": repository}
        yield make_task(self.packages.forges.url_of(repository), "visibility", about)

    def visibility(self, page: Page) -> Effects:
        """Ask ecosyste.ms about the repository, unless that would give away a private name."""
        found = read_json(page, dict)
        about = page.task.data | {"type": "repo-packages"}
        is_private = found.get("private") or found.get("visibility", "public") != "public"
        if is_private and not self.packages.shares_names:
            remedy = "bless its packages by name, or give --share-names"
            yield error_record(about, f"it is private, so ecosyste.ms is not asked; {remedy}")
            return
        address = quote(about["repoURL"].removeprefix("git+"), safe="")
        yield make_task(f"{self.packages.lookup_url}?repository_url={address}", "claimants", about)

    def claimants(self, page: Page) -> Effects:
        for item in npm_packages(page):
            about = {"type": "claimant", "repoURL": page.task.data["repoURL"], "name": item["name"]}
            yield make_task(self.packages.document_url(item["name"]), "claimant_document", about)
        yield from next_page(page)

    def claimant_document(self, page: Page) -> Effects:
        document = read_json(page, dict)
        version = versions.pick(document, "*") if document.get("versions") else None
        if version is None:
            raise Skip("the package is unpublished")
        folders = _likely_folders(page.task.data["name"], document["versions"][version])
        yield self._look_in(page.task.data, folders)

    def claimed_manifest(self, page: Page) -> Effects:
        """Bless a package whose name is in this package.json, or look in the next folder."""
        about = page.task.data
        manifest = {} if page.status == 404 else _decoded(read_json(page, dict))
        # Whoever has published the name of a private workspace, it was not this repository.
        if manifest.get("name") == about["name"] and not manifest.get("private"):
            yield self.packages.blessed_task(about["name"], "*", is_public=True)
        elif about["folders"][1:]:
            yield self._look_in(about, about["folders"][1:])
        else:
            yield error_record(
                {"type": _CLAIM, "repoURL": about["repoURL"], "name": about["name"]},
                "it claims the repository, where no public package.json was found to name it; "
                "if it belongs there, bless it by name",
            )

    def _look_in(self, about: dict[str, Any], folders: list[str]) -> Task:
        path = posixpath.join(folders[0], "package.json")
        url = self.packages.forges.url_of_file(about["repoURL"], path)
        return make_task(url, "claimed_manifest", about | {"type": _CLAIM, "folders": folders})


def _likely_folders(name: str, manifest: dict[str, Any]) -> list[str]:
    """Return where a package's source may lie: where it says, at the top, or where is usual."""
    written = manifest.get("repository")
    fields = written if isinstance(written, dict) else {"url": written}
    in_url = re.search(r"/tree/[^/]+/([^#?]+)", str(fields.get("url")))
    stated = (fields.get("directory"), in_url and in_url[1])
    folders = [posixpath.normpath(f"/{each}").strip("/") for each in stated if each]
    folders = [folder for folder in folders if not _NOT_ITS_OWN.search(folder)]
    return list(dict.fromkeys([*folders, "", f"packages/{name.rpartition('/')[2]}"]))


def _decoded(file: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(base64.b64decode(file["content"])))
    except (KeyError, TypeError, ValueError):
        return {}

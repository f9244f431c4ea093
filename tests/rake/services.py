"""Stand-ins for ecosyste.ms, GitHub and GitLab, written from their documentation, and Verdaccio."""

import base64
import json
import math
import subprocess
import threading
import time
import zlib
from email.utils import formatdate
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import requests

from benchmarks.sites import free_port
from tests.rake.world import LATEST
from tests.support.runs import wait_until
from tests.support.web import Host, reply

VERDACCIO = Path(__file__).parents[2] / "build/verdaccio/node_modules/verdaccio/bin/verdaccio"
TOKENS = {"GITHUB_TOKEN": "invented-github-token", "GITLAB_TOKEN": "invented-gitlab-token"}


def answer(value, status=200, **headers):
    headers["date"] = formatdate(usegmt=True)
    head = "".join(f"{name.replace('_', '-')}: {text}\r\n" for name, text in headers.items())
    body = b"" if value is None else json.dumps(value).encode()
    return reply(body, status, "application/json", head=head.encode())


class Registry:
    """With no uplink, so it has only what is put into it."""

    def __init__(self, folder):
        self._storage, address = folder / "storage", f"127.0.0.1:{free_port()}"
        config = {
            "storage": str(self._storage),
            "uplinks": {},
            "packages": {"**": {"access": "$all", "publish": "$all"}},
            "web": {"enable": False},
            "log": {"type": "stdout", "level": "fatal"},
        }
        (file := folder / "config.yaml").write_text(json.dumps(config))
        self._process = subprocess.Popen(["node", VERDACCIO, "-c", file, "-l", address])
        self.url = f"http://{address}"
        wait_until(self._is_up)

    def add(self, document, *, is_public=True):
        """A public package is one that a mirror has from npm, which signs it."""
        for manifest in document["versions"].values():
            manifest["dist"] = {"tarball": f"{self.url}/none.tgz", "shasum": "0" * 40}
            if is_public:
                manifest["dist"]["signatures"] = [{"keyid": "SHA256:invented", "sig": "invented"}]
        (folder := self._storage / document["name"]).mkdir(parents=True, exist_ok=True)
        (folder / "package.json").write_text(json.dumps(document))

    def close(self):
        self._process.kill()
        self._process.wait()

    def _is_up(self):
        assert self._process.poll() is None, "Verdaccio does not start; `make test` installs it"
        try:
            return requests.get(f"{self.url}/-/ping").ok
        except requests.ConnectionError:
            return False


class Service(Host):
    """One request in 400 gets a 502 the first time. `routes` stand over the world."""

    root = ""

    def __init__(self, world):
        super().__init__()
        self.world, self.api, self.fallback = world, self.url + self.root, self._route

    def _route(self, hit):
        if hit.nth == 1 and zlib.crc32(hit.path.encode()) % 400 == 0:
            return reply("Bad gateway", 502)
        url = urlsplit(hit.path)
        segments = list(map(unquote, url.path.removeprefix(self.root).split("/")[1:]))
        return self.get(hit, segments, dict(parse_qsl(url.query)))

    def file(self, repository, path):
        """Each package lies in `packages/`, or at the top of a repository that it has alone."""
        names = [name for name, home in self.world.homes.items() if home == repository]
        files = {f"packages/{name.rpartition('/')[2]}/package.json": name for name in names}
        name = names[0] if len(names) == 1 and path == "package.json" else files.get(path)
        content = base64.encodebytes(json.dumps({"name": name}).encode()).decode()
        return answer({"content": content}) if name else answer({"message": "Not Found"}, 404)

    def listing(self, hit, query, items, **headers):
        size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = f"{self.url}{urlsplit(hit.path).path}?"
        headers["link"] = f'<{link}{urlencode(query | {"page": 1})}>; rel="first"'
        if number * size < len(items):
            headers["link"] += f', <{link}{urlencode(query | {"page": number + 1})}>; rel="next"'
        return answer(items[(number - 1) * size : number * size], **headers)


class Ecosystems(Service):
    root = "/api/v1"

    def __init__(self, world):
        super().__init__(world)
        self._dependents = world.dependents()

    def get(self, hit, segments, query):
        if query.get("page") == "2" and hit.nth == 1:
            return answer({"error": "slow down"}, 429, retry_after=1)
        if segments == ["packages", "lookup"]:
            wanted = query.get("repository_url", "").removeprefix("https://")
            names = [name for name, home in self.world.homes.items() if home == wanted]
            names += {query.get("purl", "").removeprefix("pkg:npm/")} & self.world.edges.keys()
        else:
            assert (query["kind"], query["sort"], query["order"]) == ("runtime", "name", "asc")
            names = self._dependents["/".join(segments[3:-1])]
        return self.listing(hit, query, list(map(self._package, names)))

    def _package(self, name):
        url = f"{self.api}/registries/npm/packages/{name}/dependent_packages"
        return {
            "name": name,
            "ecosystem": "npm",
            "latest_release_number": LATEST,
            "dependent_packages_url": url,
        }


class GitHub(Service):
    """Its quota is renewed every two seconds."""

    def __init__(self, world, quota=600):
        super().__init__(world)
        self.quota, self.refused = quota, 0
        self._reset, self._used, self._counting = 0, 0, threading.Lock()
        self._paths = list(world.repos)

    def get(self, hit, segments, query):
        assert hit.headers["user-agent"]
        with self._counting:
            if time.time() >= self._reset:
                self._reset, self._used = math.ceil(time.time()) + 1, 0
            self._used += 1
            left = self.quota - self._used
            self.refused += left < 0
            limits = {"x_ratelimit_remaining": max(left, 0), "x_ratelimit_reset": self._reset}
        if left < 0:
            return answer({"message": "API rate limit exceeded"}, 403, **limits)
        if segments[0] == "users":
            return self._user(hit, segments[1], limits)
        is_by_id = segments[0] == "repositories"
        path = (
            self._paths[int(segments[1])] if is_by_id else "/".join(["github.com", *segments[1:3]])
        )
        moved = path.replace("github.com/", "github.com/former-")
        repo = self.world.repos.get(path) or self.world.repos.get(moved, {"is_dead": True})
        if repo.get("is_dead"):
            return answer({"message": "Not Found"}, 404, **limits)
        if "former-" in path and not is_by_id:
            return answer(
                {}, 301, location=f"{self.url}/repositories/{self._paths.index(path)}", **limits
            )
        if segments[3:4] == ["contents"]:
            return self.file(path, "/".join(segments[4:]))
        if segments[-1] != "contributors":
            name = f"{repo['owner']}/{path.rpartition('/')[2]}"
            return answer({"full_name": name, "owner": {"login": repo["owner"]}}, **limits)
        if repo.get("is_huge"):
            return answer({"message": "The contributor list is too large"}, 403, **limits)
        people = [{"login": login, "contributions": 1} for login in repo["people"]]
        return self.listing(hit, query, people, **limits) if people else answer(None, 204, **limits)

    def _user(self, hit, login, limits):
        if hit.headers.get("if-none-match") == f'"{login}"':
            return answer(None, 304, **limits)
        if login == "harbour" and hit.nth == 1:
            return answer({"message": "A secondary rate limit"}, 403, retry_after=1, **limits)
        user = {"login": login, "name": login.title(), "email": f"{login}@new.test", "bio": None}
        return answer(
            user | {"html_url": f"https://github.com/{login}"}, etag=f'"{login}"', **limits
        )


class GitLab(Service):
    root = "/api/v4"

    def get(self, hit, segments, query):
        logins, paths = self.world.logins, list(self.world.repos)
        is_known = hit.headers.get("private-token") == TOKENS["GITLAB_TOKEN"]
        if segments[0] == "groups":
            group = {"name": "Quay Tools", "description": "Cranes"}
            return answer(group) if hit.nth > 1 else reply("Retry later", 429, "text/plain")
        if segments == ["users"]:
            return answer([self._user(query["username"])])
        if not is_known and (segments[0] == "users" or "members" in segments):
            return answer({"message": "401 Unauthorized"}, 401)
        if segments[0] == "users":
            login = logins[int(segments[1])]
            return answer(self._user(login) | {"public_email": f"{login}@new.test"})
        path = paths[int(segments[1])] if segments[1].isdigit() else f"gitlab.com/{segments[1]}"
        if not (repo := self.world.repos.get(path)):
            return answer({"message": "404 Project Not Found"}, 404)
        if segments[2:4] == ["repository", "files"]:
            return self.file(path, segments[4])
        if segments[2:] == ["members", "all"]:
            return self.listing(hit, query, list(map(self._user, repo["people"])))
        if segments[2:] == ["repository", "contributors"]:
            people = [{"name": login, "email": f"{login}@old.test"} for login in repo["people"]]
            return self.listing(hit, query, people)
        space = {"kind": "user" if repo["owner"] in logins else "group", "full_path": repo["owner"]}
        owner = {"owner": self._user(repo["owner"])} if is_known and space["kind"] == "user" else {}
        return answer({"id": paths.index(path), "namespace": space} | owner)

    def _user(self, login):
        return {"id": self.world.logins.index(login), "username": login, "name": login.upper()}

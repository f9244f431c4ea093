"""An invented ecosystem, and the files that a rake of it must give.

Each dependency is made together with the version that it must resolve to, and each person with
all of their identities, so nothing here shares logic with the code that is tested.
"""

import itertools
import random
from collections import defaultdict, deque

from pipeline.rake.ids import NPM_PAGE, NPM_PROFILE

_FIRST = "tide kelp reef dune gull cove mist brine shoal drift sprat wrack foam skiff buoy eel"
_SECOND = "stream codec store index queue hash wire log"
VERSIONS = ("1.0.0", "1.4.2", "2.0.0", "3.0.0-beta.1")
LATEST = "2.0.0"
RANGES = {
    "^1.0.0": "1.4.2",
    "~1.0": "1.0.0",
    "1.0.0": "1.0.0",
    "*": "2.0.0",
    "latest": "2.0.0",
    ">= 1.1 <2 || 9": "1.4.2",
    "next": "3.0.0-beta.1",
}
TIME = "2024-05-06T07:08:09.000Z"


def page_of(name, version):
    return f"{NPM_PAGE}{name}/v/{version}"


class World:
    """The first four tenths of the packages are libraries; the rest stand on the first of all."""

    def __init__(self, count):
        rng = random.Random(count)
        words = itertools.cycle(f"{a}-{b}" for b in _SECOND.split() for a in _FIRST.split())
        self.names = [
            f"{'@harbour/' * (n % 11 == 3)}{next(words)}{n // 128 or ''}" for n in range(count)
        ]
        self.blessed = [NPM_PAGE + self.names[0], "git+https://github.com/harbour/lonely"]
        self.logins = [
            f"{word}{n // 16}"
            for n, word in zip(range(count // 6), itertools.cycle(_FIRST.split()))
        ]
        self.edges = {name: {} for name in self.names}  # the range of each dependency
        libraries = count * 4 // 10
        for n, name in enumerate(self.names):
            if n < libraries:  # a tree, so that all are reached, with shared ones and cycles
                later = [*range(libraries)[3 * n + 1 : 3 * n + 4], rng.randrange(n, libraries)]
                targets = later + [n // 2] * (n % 9 == 8 and n > 1)
            else:  # many on the first, the rest in long chains with a few short cuts
                first = libraries + count // 8
                targets = [0] if n < first else [rng.randrange(max(libraries, n - count // 5), n)]
                targets += [rng.randrange(libraries, count)] * (n % 7 == 0) + [
                    rng.randrange(1, libraries)
                ]
            for target in set(targets) - {n}:
                self.edges[name][self.names[target]] = rng.choice(list(RANGES))
        self.repos = {"github.com/harbour/lonely": {"owner": "harbour", "people": self.logins[:2]}}
        self.homes, self.maintainers = {}, {}
        for n, name in enumerate(self.names):
            self.maintainers[name] = [
                self.logins[n % len(self.logins)],
                self.logins[(n + 1) % len(self.logins)],
            ]
            if n % 10 != 9:
                self.homes[name] = self._repo(n, name, rng)

    def _repo(self, n, name, rng):
        if name.startswith("@"):  # a monorepo, with contributors on several pages
            self.repos[path := "github.com/harbour/harbour"] = {
                "owner": "harbour",
                "people": self.logins,
            }
            return path
        owner = rng.choice(self.logins[: rng.choice([4, len(self.logins)])])
        repo = {"owner": owner, "people": rng.sample(self.logins, 3)}
        path = f"github.com/{owner}/{name}"
        if n % 10 == 5:
            repo["owner"] = "quay/tools" if n % 20 == 5 else owner
            path = f"gitlab.com/{repo['owner']}/{name}"
        elif n % 10 == 6:
            repo = {"is_dead": True}
        elif n % 20 == 7:
            path = f"github.com/former-{owner}/{name}"
        elif n % 20 == 8:
            repo |= {"people": [], "is_huge": n % 40 == 8}
        self.repos[path] = repo
        return path

    def manifest(self, name, version):
        n, logins = self.names.index(name), self.maintainers[name]
        manifest = {
            "name": name,
            "version": version,
            "description": f"Ünïcode of {name} {version}",
            "keywords": ["sea", "invented"],
            "license": "MIT",
            "author": f"An Author <{logins[0].upper()}@old.test> (http://github.com/{logins[0]}/)",
            "maintainers": [{"name": login, "email": f"{login}@old.test"} for login in logins],
            "dependencies": self.edges[name],
            "devDependencies": {"never-asked-for": "1"},
        }
        if path := self.homes.get(name):
            host, _, rest = path.partition("/")
            forms = [f"git+ssh://git@{path}.git", f"git://{path}#main", f"{host[:6]}:{rest}"]
            manifest["repository"] = {"type": "git", "url": forms[n % 3]}
        return manifest

    def document(self, name):
        return {
            "name": name,
            "dist-tags": {"latest": LATEST, "next": VERSIONS[-1]},
            "time": dict.fromkeys(VERSIONS, TIME),
            "versions": {version: self.manifest(name, version) for version in VERSIONS},
        }

    def dependents(self):
        dependents = defaultdict(list)
        for name in sorted(self.names):
            for dependency in self.edges[name]:
                dependents[dependency].append(name)
        return dependents

    def expected(self, max_depth):
        """valuenetwork.json, and the repositories that must stand in errors.json."""
        followed, line = set(), deque([(self.names[0], LATEST)])
        while line:
            if (package := line.popleft()) not in followed:
                followed.add(package)
                line += [(name, RANGES[wanted]) for name, wanted in self.edges[package[0]].items()]
        dependents, depths, line = self.dependents(), {self.names[0]: 0}, deque([self.names[0]])
        while line and depths[name := line.popleft()] <= max_depth:
            line += (new := [each for each in dependents[name] if each not in depths])
            depths |= dict.fromkeys(new, depths[name] + 1)
        collected = followed | {(name, LATEST) for name in depths}
        lonely = {"dependencies": [], "dependents": [], "owner": "https://github.com/harbour"}
        network, faulty = {self.blessed[1]: lonely}, set()
        for name, version in collected:
            wanted = {(each, RANGES[text]) for each, text in self.edges[name].items()}
            repo = self.repos.get(self.homes.get(name), {})
            network[page_of(name, version)] = node = {
                "dependencies": sorted(page_of(*each) for each in wanted & collected),
                "owner": self.kept_id(repo.get("owner") or self.maintainers[name][0]),
            }
            if version == LATEST and depths.get(name, 1e9) <= max_depth:
                node["dependents"] = sorted(page_of(each, LATEST) for each in dependents[name])
            if repo.get("is_dead") or repo.get("is_huge"):
                faulty.add(f"git+https://{self.homes[name]}")
        return network, faulty

    def kept_id(self, owner):
        """GitLab and GitHub share one address; the author's line joins GitHub to npm's."""
        groups = {
            "harbour": "https://github.com/harbour",
            "quay/tools": "https://gitlab.com/quay/tools",
        }
        return groups.get(owner) or NPM_PROFILE + owner

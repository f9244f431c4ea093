import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from tests.rake.services import TOKENS, Ecosystems, GitHub, GitLab, Registry
from tests.support.runs import COMMAND


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    yield (started := Registry(tmp_path_factory.mktemp("verdaccio")))
    started.close()


class Rake:
    """The command in a folder of its own, with every service on loopback."""

    def __init__(self, folder, services):
        self.folder, self._services = folder, services
        folder.mkdir()
        self.bless(services.world.blessed)

    def bless(self, entries):
        (self.folder / "blessed.json").write_text(json.dumps(entries))

    def start(self, *flags, env=TOKENS):
        own = self._services
        places = [f"--dependents-api={own.ecosystems.api}", f"--github-api={own.github.api}"]
        places += [f"--gitlab-api={own.gitlab.api}", "--dashboard=off", "--workers=1"]
        places += ["--github-rate=1000000"] if own.is_unpaced else []
        base = os.environ | dict.fromkeys(TOKENS, "") | {"npm_config_registry": own.registry.url}
        base.pop("NPM_CONFIG_REGISTRY", None)
        base |= {f"npm_config_{kind}config": str(self.folder / kind) for kind in ("user", "global")}
        return subprocess.Popen(
            [*COMMAND, "rake", *places, *map(str, flags)],
            cwd=self.folder,
            env=base | env,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *flags, status=0, **options):
        process = self.start(*flags, **options)
        said = process.communicate(timeout=500)[1]
        assert process.returncode == status, said
        return said

    @property
    def latest(self):
        index = json.loads((self.folder / "out/index.json").read_text())
        return (self.folder / "out" / index.get("latest", "index.json")).parent

    def read(self, name):
        return json.loads((self.latest / f"{name}.json").read_text())

    def files(self):
        return {
            str(path.relative_to(self.latest)): path.read_bytes()
            for path in self.latest.rglob("*.json")
        }


@pytest.fixture
def ecosystem(registry, tmp_path):
    """Serves a world. Gives its services, with `rake(name)` to make a command for them."""
    hosts = []

    def serve(world):
        for name in world.names:
            registry.add(world.document(name))
        own = SimpleNamespace(
            ecosystems=Ecosystems(world), github=GitHub(world), gitlab=GitLab(world)
        )
        hosts.extend(vars(own).values())
        own.world, own.registry, own.hosts = world, registry, hosts
        own.is_unpaced = True
        own.rake = lambda name="run": Rake(tmp_path / name, own)
        return own

    yield serve
    for host in hosts:
        host.close()

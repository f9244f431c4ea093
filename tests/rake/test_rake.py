import json
import os
import re
import subprocess

import networkx as nx
import pytest

import pipeline
from pipeline.rake.ids import NPM_PAGE, NPM_PROFILE
from tests.rake.services import TOKENS, answer
from tests.rake.world import LATEST, TIME, World, page_of
from tests.support.runs import wait_until, wavecrawl
from tests.support.web import redirect, text


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_thousand_packages_give_the_same_bytes_however_they_are_raked(ecosystem):
    own = ecosystem(world := World(1000))
    one, two, killed = map(own.rake, ("one", "two", "killed"))
    flags = ["--skip-times", "-d", 4]
    one(*flags)
    network, faulty = world.expected(4)
    assert one.read("valuenetwork") == network
    assert len(network) > 1000 and not nx.is_directed_acyclic_graph(
        pipeline.graph.value_network(one.latest)
    )
    assert network != world.expected(5)[0]
    assert {(error["repoURL"], error["unrecoverable"]) for error in one.read("raw/errors")} == {
        (url, True) for url in faulty
    }
    mono = one.read("raw/repos")["git+https://github.com/harbour/harbour"]
    assert len(mono["package"]) > 50 and len(mono["people"]) == len(world.logins) + 1 > 100
    assert one.read("organizations").keys() == {node["owner"] for node in network.values()}
    person = one.read("organizations")[NPM_PROFILE + "tide0"]
    assert {"npm_url", "github_url", "gitlab_url"} <= person.keys() and person["name"] == "Tide0"

    two(*flags, "--workers", 2)
    before = len(own.github.log)
    for share in (200, 900):
        process = killed.start(*flags, "--workers", 2)
        wait_until(lambda: len(own.github.log) > before + share)  # noqa: B023
        process.kill()
        process.wait()
    assert "Resuming" in killed(*flags)
    assert one.files() == two.files() == killed.files()

    hits = [(host, str(hit.headers)) for host in own.hosts for hit in host.log]
    stored = [path.read_bytes() for path in killed.folder.rglob("*") if path.is_file()]
    for host, token in zip((own.github, own.gitlab), TOKENS.values(), strict=True):
        assert all((token in headers) == (each is host) for each, headers in hits)
        assert not any(token.encode() in data for data in stored)
    assert not any(host.count("/robots.txt") for host in own.hosts)


@pytest.mark.long
def test_odd_packages_are_read_and_faults_are_listed(ecosystem, serve, tmp_path):
    own, elsewhere = ecosystem(world := World(24)), serve()
    rake, library = own.rake(), world.names[2]
    manifest = {
        "name": "@odd/published",
        "version": "0.1.0-rc.1",
        "author": "Ann Example <ann@example.test> (https://ann.example.test)",
        "contributors": ["Bo Nameonly", {"url": "https://nobody.test"}],
        "repository": "harbour/redirected",
        "bugs": {"url": "https://bugs.test"},
        "funding": "https://fund.test",
        "dependencies": {
            "alias": f"npm:{library}@~1.0",
            "from-git": "github:harbour/lonely#v1",
            "named": f"git://{world.homes[world.names[5]]}",
            "tarball": "https://files.test/a/b.tgz",
            "unpublished": "^1",
            world.names[3]: "^9",
        },
    }
    (source := tmp_path / "source").mkdir()
    (source / "package.json").write_text(json.dumps(manifest))
    login = f"--{own.registry.url[5:]}/:_authToken=none"
    publish = [
        "npm",
        "publish",
        "--tag=next",
        f"--registry={own.registry.url}",
        login,
        "--no-update-notifier",
    ]
    subprocess.run(publish, cwd=source, check=True, capture_output=True)
    own.github.routes["/repos/harbour/redirected"] = redirect(f"{elsewhere.url}/x")
    own.github.routes["/users/harbour"] = lambda hit: (
        answer({"name": "H"}) if hit.nth > 2 else text("", 500)
    )
    rake.bless(
        ["@odd/published", f"{NPM_PAGE}gone/v/1.0.0", f"https://{world.homes[world.names[5]]}.git"]
    )

    assert "tries 1 of them again" in rake(
        "-r", 1, "-d", 0, "--out-mode", "override", env={"GITHUB_TOKEN": "hush-hush"}
    )
    odd = rake.read("raw/packages")[package := page_of("@odd/published", "0.1.0-rc.1")]
    assert odd["dependencies"] == sorted(
        [
            "git+https://github.com/harbour/lonely",
            f"git+https://{world.homes[world.names[5]]}",
            "https://files.test/a/b.tgz",
            page_of(library, "1.0.0"),
            "npm-unresolvable://unpublished@^1",
            f"npm-unresolvable://{world.names[3]}@^9",
        ]
    )
    assert (odd["bugs"], odd["funding"]) == ("https://bugs.test", [{"url": "https://fund.test"}])
    assert page_of(world.names[5], LATEST) in rake.read("valuenetwork")[package]["dependencies"]
    tags = {each["person"]: each["tags"] for each in odd["people"]}
    assert (tags["mailto://ann@example.test"], tags["name://Bo%20Nameonly"]) == (
        ["author"],
        ["contributor"],
    )
    assert rake.read("index")["blessed"]["@odd/published"] == {"type": "package", "url": package}
    assert rake.read("projects")[page_of(world.names[5], LATEST)]["time"] == TIME
    assert "dependents" in rake.read("valuenetwork")[page_of(world.names[5], LATEST)]
    errors = {
        error.get("name") or error.get("repoURL") or error["url"]: error
        for error in rake.read("raw/errors")
    }
    assert "no such package" in errors["gone"]["error"] and errors["unpublished"]["unrecoverable"]
    assert errors[world.names[3]]["error"] == "no version satisfies the range"
    assert "neither" in errors["tarball"]["error"]
    assert "is not followed" in errors["git+https://github.com/harbour/redirected"]["error"]
    assert errors["https://github.com/harbour"] == {
        "type": "person",
        "url": "https://github.com/harbour",
        "error": "status 500",
    }
    assert not elsewhere.log
    without_token = rake.read("raw/repos")[f"git+https://{world.homes[world.names[5]]}"]
    assert sum(each["person"].startswith("mailto:") for each in without_token["people"]) == 3

    before = len(own.github.log)
    rake("-d", 0, "--out-mode", "override", "--skip-restart", "--retry")
    assert [hit.path for hit in own.github.log[before:]] == ["/users/harbour"]
    assert len(rake.read("raw/errors")) == len(errors) - 1
    assert "not from this --out-mode" in rake(status=2)


@pytest.mark.long
def test_claims_private_names_unindexed_packages_and_bots(ecosystem):
    own = ecosystem(world := World(24))
    rake, own.is_unpaced = own.rake(), False
    publisher = {"name": "GitHub Actions", "email": "npm-oidc-no-reply@github.com"}
    for name in ("impostor", "@acme/secret", "brand-new"):
        manifest = {"name": name, "version": "1.0.0", "_npmUser": publisher}
        manifest["contributors"] = ["renovate[bot] <1+renovate[bot]@users.test>"]
        document = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        own.registry.add(document, is_public=name != "@acme/secret")
    members = [name for name in world.names if world.homes.get(name, "").endswith("r/harbour")]
    listed = [{"name": name, "ecosystem": "npm"} for name in (*members, "impostor")]
    lookup = "/api/v1/packages/lookup?repository_url=https%3A%2F%2Fgithub.com%2Fharbour%2Fharbour"
    own.ecosystems.routes[lookup] = answer(listed)
    accounts = [
        {"login": "Copilot", "type": "Bot"},
        {"login": "dependabot[bot]"},
        {"login": "tide0"},
    ]
    own.github.routes["/repos/harbour/harbour/contributors?per_page=100"] = answer(accounts)
    own.github.routes["/repos/harbour/hidden"] = answer({"private": True})
    rake.bless(["harbour/harbour", "harbour/hidden", "@acme/secret", "brand-new"])

    said = rake("-d", 0, "--contact", "me@example.test")
    network, errors = rake.read("valuenetwork"), rake.read("raw/errors")
    assert len(members) > 1
    assert all("dependents" in network[page_of(name, LATEST)] for name in members)
    assert page_of("impostor", "1.0.0") not in network
    assert "dependents" not in network[page_of("brand-new", "1.0.0")]
    reasons = {error["name"]: error["error"] for error in errors if "name" in error}
    assert reasons.keys() == {"impostor", "@acme/secret", "brand-new"}
    assert "claims the repository" in reasons["impostor"]
    assert "has not indexed it" in reasons["brand-new"]
    assert said.count("--share-names") == 2
    assert not re.search("secret|hidden", str([hit.path for hit in own.ecosystems.log]))
    assert not re.search("(?i)bot|copilot|oidc|actions", str([rake.read("raw/people"), errors]))
    for host in own.hosts:
        has_contact = {"mailto:me@example.test" in hit.headers["user-agent"] for hit in host.log}
        assert has_contact == {host is own.ecosystems}
    starts = [hit.start for hit in own.github.log]
    assert 60 * (len(starts) - 1) / (max(starts) - min(starts)) < 900

    rake("-d", 0, "--share-names", "--prefer-cache")
    assert any("secret" in hit.path for hit in own.ecosystems.log)


@pytest.mark.long
def test_limits_histories_and_the_picture(ecosystem):
    own = ecosystem(world := World(60))
    rake, own.github.quota = own.rake(), 30
    rake("--workers", 2, "-x", 3)
    assert own.github.refused <= 3 * len(own.github.log) // 30
    assert rake.read("valuenetwork") == world.expected(5)[0]
    index, first, asked = rake.read("index"), rake.files(), len(own.github.log)
    assert index["start"] <= index["lastModified"] <= index["end"] <= index["exported"]
    assert rake.latest.name == index["start"].replace(":", "").replace(".", "_")
    assert (index["concurrency"], index["maxDepth"], "CC BY-SA" in index["attribution"]) == (
        3,
        5,
        True,
    )

    rake("--skip-restart")
    assert rake("--quiet") == ""
    history = json.loads((rake.folder / "out/index.json").read_text())
    assert history["history"] == [
        f"{name}/index.json" for name in sorted(os.listdir(rake.folder / "out"))[:2]
    ]
    assert rake.files() | {"index.json": b""} == first | {"index.json": b""}
    assert len(own.github.log) - asked == len(
        rake.read("raw/errors")
    )  # only refusals are not cached

    network = pipeline.graph.value_network(rake.folder / "out")
    first_package = page_of(world.names[0], LATEST)
    assert network.nodes[first_package]["blessed"]
    assert set(network.predecessors(first_package)) >= set(
        rake.read("valuenetwork")[first_package]["dependents"]
    )
    nx.write_graphml(network, rake.folder / "network.graphml")
    drawn = wavecrawl("draw", rake.folder / "out", "--top", 20)
    svg = (rake.folder / drawn.stdout.strip()).read_text()
    assert (svg.count('class="node"'), f"{world.names[0]}@2.0.0".replace("-", "&#45;") in svg) == (
        20,
        True,
    )


@pytest.mark.long
def test_the_progress_line_names_a_service_that_asks_to_wait(ecosystem):
    own = ecosystem(World(24))
    # Lines come seconds apart, so only a long pause is sure to be in one.
    own.github.fallback = answer({"message": "slow down"}, 429, retry_after=280)
    waits = re.compile(rf"{own.github.address}\S* asks to wait \d+ s")
    with own.rake().start() as process:
        is_named = any(map(waits.search, process.stderr))
        process.terminate()
        process.communicate()
    assert is_named


@pytest.mark.long
def test_a_service_that_is_given_up_leaves_the_run_unfinished(ecosystem, client):
    own = ecosystem(World(24))
    own.gitlab.routes["/api/v4/users/0"] = answer({"message": "Expired"}, 401)
    rake, working = own.rake(), own.github.fallback
    own.github.fallback = answer({"message": "come back tomorrow"}, 429, retry_after=86400)
    assert "was given up (it asks to wait 86400 s" in rake(status=1)
    assert not (rake.folder / "out").exists()
    own.github.fallback = working
    said = rake("--scheduler", client.scheduler.address, status=1)
    assert "Resuming" in said and "status 401: Expired; check the token" in said
    own.gitlab.routes.clear()
    rake("--scheduler", client.scheduler.address, "--retry")
    assert len(rake.read("raw/repos")["git+https://github.com/harbour/lonely"]["people"]) == 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("missing.json", "missing.json cannot be read"),
        ("-x 0", "--concurrency: must be a whole number of at least 1"),
        ("--github-api api.test", "--github-api is unusable"),
        ("--github hüsh", "the token of --github"),
        ("--contact me", "--contact must be an email address"),
        ("--state .", "--out must lie outside --state"),
        ("--out blessed.json", "cannot write to blessed.json"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(ecosystem, flags, cause):
    rake = ecosystem(World(24)).rake()
    assert cause in rake(*flags.split(), status=2)
    assert os.listdir(rake.folder) == ["blessed.json"]

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.rake import blessed, ids, people, versions
from pipeline.rake.ids import NPM_PAGE, NPM_PROFILE


@pytest.fixture
def read(tmp_path):
    def entries(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "blessed.json").write_text(text, encoding)
        return [
            (e.repository or e.name, e.wanted) for e in blessed.read(str(tmp_path / "blessed.json"))
        ]

    return entries


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (" kelp ", ("kelp", "*")),
        ("@sea/kelp@^1.2", ("@sea/kelp", "^1.2")),
        (f"{NPM_PAGE}%40sea%2Fkelp/v/%5E1", ("@sea/kelp", "^1")),
        (f"{NPM_PAGE}@sea/v/v/next", ("@sea/v", "next")),
        (NPM_PAGE.replace("https://www.", "HTTP://") + "Kelp/?activeTab=readme", ("Kelp", "*")),
        *(
            (form, ("git+https://github.com/sea/kelp.js", "*"))
            for form in (
                "sea/kelp.js",
                "github:sea/kelp.js#v1",
                "github.com/sea/kelp.js",
                "http://www.GitHub.com/sea/kelp.js/tree/main/src",
                "git://github.com/sea/kelp.js.git",
                "git+ssh://git@github.com:sea/kelp.js.git",
                "git@github.com:sea/kelp.js.git",
                "git+git@github.com:sea/kelp.js.git",
                "ssh://git@github.com:22/sea/kelp.js",
            )
        ),
        ("https://gitlab.com/a/b/c/-/tree/main", ("git+https://gitlab.com/a/b/c", "*")),
    ],
)
def test_spellings_of_an_entry(read, written, meant):
    assert (
        read([written, ""]) == read([written], "utf-8-sig") == read([written], "utf-16") == [meant]
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('["a",]', "not JSON.*line 1"),
        ({"a": 1}, "must hold an array"),
        ([], "names no package"),
        (["a", 5], "entry 2, 5, is not"),
        (["example.test/a"], "entry 1"),
        (["two words"], 'entry 1, "two words"'),
        (["https://example.test/a/b"], "example.test"),
        (["https://github.com/sea"], "entry 1"),
        (["https://github.com/sea/.."], "entry 1"),
        (["https://me:hush@github.com/a/b"], '"https://github.com/a/b"'),
    ],
)
def test_a_bad_file_is_refused_with_the_entry_named(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_without_a_stable_version_the_highest_prerelease_is_meant():
    document = {"versions": dict.fromkeys(["1.0.0-a.9", "1.0.0-a.10", "nonsense", "0.9.0-z"])}
    assert (versions.pick(document, "*"), versions.pick(document, "^2")) == ("1.0.0-a.10", None)


@pytest.mark.parametrize("latest", ["1.1.0", "1.3.0", "2.0.0", "3.0.0-rc.1"])
def test_a_range_resolves_as_in_npms_own_code(latest):
    manifests = {each: {"version": each} for each in ("1.0.0", "1.1.0", "1.2.0", "3.0.0-rc.1")}
    manifests |= {each: {"version": each, "deprecated": "no"} for each in ("1.3.0", "2.0.0")}
    document = {"name": "kelp", "dist-tags": {"latest": latest}, "versions": manifests}
    ranges = ["*", "^1", "~1.0", "^2", ">=1.2", "1.3.0", "latest"]
    picker = Path(shutil.which("npm")).resolve().parents[1] / "node_modules/npm-pick-manifest"
    script = """const [, picker, document, ...ranges] = process.argv;
        const pick = require(picker);
        for (const each of ranges) console.log(pick(JSON.parse(document), each).version)"""
    command = ["node", "-e", script, picker if picker.exists() else picker.name]
    picked = subprocess.check_output([*command, json.dumps(document), *ranges], text=True)
    assert [versions.pick(document, each) for each in ranges] == picked.split()


def test_people_are_merged_transitively_but_not_by_placeholders():
    written = [
        "A <a@x.test> (github.com/Ann)",
        "B <none> (https://github.com/ann)",
        "C <none>",
        "D <none>",
    ]
    known = [*map(ids.person, written), ids.person("ann <A@X.test>", is_account=True)]
    by_id = {ids.person_id(fields): fields for fields in known}
    kept, profiles = people.merge(by_id, {key: [ids.email_of(each)] for key, each in by_id.items()})
    assert profiles.keys() == {f"{NPM_PROFILE}ann", "name://C", "name://D"}
    assert kept["https://github.com/ann"] == f"{NPM_PROFILE}ann"


def test_an_organizations_page_does_not_join_those_who_give_it():
    page, logins = "https://github.com/acme", [f"{NPM_PROFILE}ann", f"{NPM_PROFILE}bo"]
    known = {page: {"github_type": "Organization"}} | {
        login: {"github_url": page} for login in logins
    }
    assert len(people.merge(known, dict.fromkeys(known, ()))[1]) == 3


@pytest.mark.parametrize(
    "written",
    ["Z <z@x.test> (x.test)", "Z (x.test) <z@x.test>", {"name": "Z <z@x.test>", "url": "x.test"}],
)
def test_spellings_of_a_person(written):
    assert ids.person(written) == {"name": "Z", "email": "z@x.test", "html_url": "x.test"}

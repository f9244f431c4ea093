"""Downloads, on both transports."""

import random
import threading
import time

import pytest

from pipeline import Record, Task
from tests.support.runs import wait_until
from tests.support.web import redirect, reply

DATA = random.Random(0).randbytes(3_000_000)


def served(versions=(DATA,), *, ranges=True, cut=lambda hit: None):
    """The nth request gets the nth version. `cut` says after how many bytes a reply breaks."""

    def route(hit):
        number = min(hit.nth, len(versions)) - 1
        data, head, status = versions[number], f'ETag: "{number}"\r\n', 200
        if (
            ranges
            and "range" in hit.headers
            and ranges in ("blindly", hit.headers["if-range"] == f'"{number}"')
        ):
            first = int(hit.headers["range"][6:-1])
            head += f"Content-Range: bytes {first}-{len(data) - 1}/{len(data)}\r\n"
            data, status = data[first:], 206
        return reply(data, status, "audio/wav", head=head.encode())[: cut(hit)]

    return route


def test_files_from_anywhere_with_a_handler_afterwards(fetch, host, serve, handlers, given, out):
    large, elsewhere = DATA * 14, serve({"/real": reply("<a href=/x>", head=b"")})
    host.routes |= {
        "/large": reply(large),
        "/empty": reply(),
        "/moved": redirect(elsewhere.url + "/real"),
    }
    handlers.on("after")(
        lambda page: Record("r", {"size": page.size, "body": page.body, "path": page.path})
    )
    given(
        Task("/large", save_as="a/large.bin", handler="after"),
        Task("/moved", save_as="a/b/é [1].html", handler="after"),
        Task("/empty", save_as="empty"),
        Task("/absent", save_as="absent"),
    )
    result = fetch(handlers=handlers, max_bytes=1000, allow_private=True)
    assert result.media() == {"a/large.bin": large, "a/b/é [1].html": b"<a href=/x>", "empty": b""}
    assert result.records("r") == [
        {"size": len(large), "body": b"", "path": str(out / "media/a/large.bin")},
        {"size": 11, "body": b"<a href=/x>", "path": str(out / "media/a/b/é [1].html")},
    ]
    assert [result.pages()[name]["file"] for name in ("/large", "/absent")] == [
        "media/a/large.bin",
        None,
    ]
    assert not list((out / ".wavecrawl/partial").iterdir())


@pytest.mark.parametrize(
    ("route", "expected", "requests"),
    [
        (served(cut=lambda hit: 700_000), DATA, 5),
        (served(ranges=False, cut=lambda hit: 700_000 if hit.nth == 1 else None), DATA, 2),
        (
            served([DATA, DATA[::-1]], cut=lambda hit: 700_000 if hit.nth == 1 else None),
            DATA[::-1],
            2,
        ),
        (
            served(
                [DATA, DATA[::-1]],
                ranges="blindly",
                cut=lambda hit: 700_000 if hit.nth == 1 else None,
            ),
            DATA[::-1],
            3,
        ),
        (served(ranges=False, cut=lambda hit: 700_000), None, 3),
    ],
    ids=["flaky", "no ranges", "changed", "changed unnoticed", "never whole"],
)
def test_a_broken_transfer(fetch, host, given, route, expected, requests):
    host.routes["/file"] = route
    result = fetch(handlers=given(Task("/file", save_as="file")))
    assert result.media().get("file") == expected
    assert (host.count("/file"), bool(result.pages()["/file"]["error"])) == (
        requests,
        expected is None,
    )


def test_a_stall_ends_a_download_and_slowness_does_not(fetch, host, given):
    def trickle(pause):
        def route(_):
            whole = reply(b"x" * 600)
            for at in range(0, len(whole), 100):
                yield whole[at : at + 100]
                time.sleep(pause)

        return route

    host.routes |= {"/slow": trickle(0.6), "/stalled": trickle(60)}
    result = fetch(
        handlers=given(
            *(Task(f"/{name}", save_as=name, timeout=2, retries=0) for name in ("slow", "stalled"))
        )
    )
    assert result.media() == {"slow": b"x" * 600}
    assert "stalled for 2 s" in result.pages()["/stalled"]["error"]


def test_a_name_that_cannot_be_had_fails_its_task_alone(crawl, host, given, out, tmp_path):
    host.fallback = reply("data")
    crawl(handlers=given())
    (out / "media").mkdir()
    (out / "media/link").symlink_to(tmp_path)
    (out / "media/folder/full").mkdir(parents=True)
    names = ["link/out", "folder", "twice", "twice"]
    (handlers := given()).on_start(
        lambda: [Task(f"{host.url}/{n}", save_as=name) for n, name in enumerate(names)]
    )
    errors = [row["error"] for _, row in sorted(crawl(handlers=handlers).pages().items())]
    assert "leads out of media/" in errors[1]
    assert "cannot be saved as folder" in errors[2]
    assert ["already saved as twice" in error for error in errors[3:] if error] == [True]
    assert not (tmp_path / "out").exists()


def test_names_that_the_disk_takes_for_one_lose_no_file(crawl, host, given, out):
    host.fallback = lambda hit: reply(hit.path)
    crawl(handlers=given())
    # With these links a folder has two spellings, as it does on macOS.
    for folder, alias in (("A", "a"), ("\u00e9", "e\u0301")):
        (out / "media" / folder).mkdir(parents=True)
        if not (out / "media" / alias).exists():
            (out / "media" / alias).symlink_to(folder)
    names = ["A/1", "a/1", "\u00e9/1", "e\u0301/1", "B", "b", "A/2"]
    (handlers := given()).on_start(
        lambda: [Task(f"{host.url}/{n}", save_as=name) for n, name in enumerate(names)]
    )
    crawl(handlers=handlers)
    names.append("a/2")
    pages = crawl(handlers=handlers).pages()
    refused = [n for n in range(len(names)) if pages[f"/{n}"]["error"]]
    assert len(refused) == (4 if (out / "MEDIA").exists() else 3)
    for n, name in enumerate(names):
        if n in refused:
            assert "this disk does not tell that name from" in pages[f"/{n}"]["error"]
        else:
            assert (out / "media" / name).read_text() == f"/{n}"


@pytest.mark.long
def test_a_killed_download_resumes(start, host, stored, tmp_path):
    release, whole = threading.Event(), served()

    def route(hit):
        yield whole(hit)[: 2_000_000 if hit.nth == 1 else None]
        release.wait(60)

    host.routes["/file"] = route
    (file := tmp_path / "site.py").write_text(
        "from pipeline import *\nhandlers = Handlers()\n"
        "handlers.on('default')(lambda page: Task('/file', save_as='file'))"
    )
    run = start("--handlers", file)
    partial = stored.out / ".wavecrawl/partial"
    wait_until(lambda: sum(path.stat().st_size for path in partial.glob("*")) > 1_900_000)
    run.kill()
    release.set()
    assert not stored.media()
    assert start("--handlers", file).wait() == 0
    assert stored.media() == {"file": DATA}
    assert int(host.log[-1].headers["range"][6:-1]) > 1_800_000
    assert (stored.pages()["/file"]["status"], stored.pages()["/file"]["size"]) == (200, len(DATA))

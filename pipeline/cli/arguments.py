"""The arguments of each command.

The flags of `run`, and those that other commands share with it, derive from the settings.
"""

from __future__ import annotations

import argparse
import difflib
import json
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from pipeline.core.errors import InputError
from pipeline.core.parsers import number
from pipeline.core.settings import DECLARATIONS, VERSION, flag_of, names_for
from pipeline.core.steering import STEERED
from pipeline.results.exporting import FORMATS

#: The usage of each action of `control`, with its help.
_ACTIONS = {
    "show": "counts, settings, rules, hosts, errors",
    "page": "print the control page's address",
    "list [OUTCOME]": "pages: problems, failed, ok, waiting, ...",
    "retry [URL ...]": "these pages, or all that have failed",
    "pause|resume|stop": "",
    "add URL ...": "put at the front, and into scope",
    "set NAME=VALUE ...": ", ".join([*STEERED, "follow"]),
    "host HOST allow|disable|purge|restore|reset": "or delay=S, or delay=none",
    "allow|deny|remove PATTERN": "a rule: /path, host or host/path",
    "match PATTERN": "say what such a rule would match",
}

_RAKE_SWITCHES = {
    "--prefer-cache": "use a cached reply however old it is",
    "--force-restart": "start afresh even if the last run is unfinished",
    "--skip-restart": "if the last run has finished, write its files again",
    "--retry --retry-failed": "run the tasks that failed again",
    "--skip-times": "leave the times out of index.json",
    "--share-names": "ask ecosyste.ms even about what may be private",
    "--quiet": "print errors only",
}


class _Parser(argparse.ArgumentParser):
    """A parser that raises `InputError` in place of exiting, and knows its own flags."""

    def __init__(self, **options: Any) -> None:
        self.flags: list[str] = []
        super().__init__(allow_abbrev=False, **options)

    def add_argument(self, *names: Any, **options: Any) -> argparse.Action:
        action = super().add_argument(*names, **options)
        self.flags += action.option_strings
        return action

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse(words: list[str]) -> argparse.Namespace:
    """Return the arguments, with the command's name as `command`, or raise `InputError`."""
    top, commands = _make_parsers()
    if not words or words[0] not in commands:
        if words and ("://" in words[0] or "." in words[0].lstrip("-")):
            top.error("a command comes first, as in `wavecrawl run URL`")
        return top.parse_args(words)
    parser = commands[words[0]]
    arguments, unknown = parser.parse_known_intermixed_args(words[1:])
    if unknown:
        # Only the first is named, since what follows a misspelt flag may be a secret.
        word = unknown[0].partition("=")[0]
        near = difflib.get_close_matches(word, parser.flags, n=1)
        hint = f" (did you mean {near[0]}?)" if near else ""
        parser.error(f"{word} is not understood{hint}")
    arguments.command = "try_" if words[0] == "try" else words[0]  # which is a keyword
    return arguments


def _make_parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """Return the program's own parser, and that of each command by name."""
    top = _Parser(prog="wavecrawl", description="A distributed, rendering web crawler.")
    top.add_argument("--version", action="version", version=f"Wavecrawl {VERSION}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, about: str, *, on_folder: bool = True) -> argparse.ArgumentParser:
        parser = commands.add_parser(
            name, help=about, description=f"{about[0].upper()}{about[1:]}."
        )
        if on_folder:
            parser.add_argument("folder", metavar="DIR", help="a crawl folder")
        return parser

    _add_run(command("run", "crawl from URLs, or resume a crawl", on_folder=False))
    status = command("status", "say how far a crawl has come")
    status.add_argument("--json", action="store_true", help="print JSON")
    why = command("why", "give the shortest path to a URL, or the rule that left it out")
    why.add_argument("url", metavar="URL")
    release = command("release", "fetch the URLs that are held back as a trap after all")
    release.add_argument(
        "pattern", metavar="PATTERN", help="as `status` shows it, in quotes; or all"
    )
    _add_control(command("control", "watch or steer a crawl, running or not"))
    _add_rake(command("rake", "collect an ecosystem of npm packages as a graph", on_folder=False))
    _add_doctor(
        command("doctor", "check the browser, GraphViz, limits and a cluster", on_folder=False)
    )
    mapping = command("map", "give the stored pages to handlers again, and replace their records")
    mapping.add_argument("handlers", metavar="FILE", help="sets the name `handlers`")
    _add_settings(mapping, names_for("map"))
    _add_one_page(
        command("shell", "open a Python prompt with one page", on_folder=False),
        needs_handlers=False,
    )
    _add_try(
        command("try", "run one handler on one page, and print what it yields", on_folder=False)
    )
    draw = command("draw", "draw the link graph")
    draw.add_argument(
        "file", metavar="FILE", nargs="?", help="a .pdf, .svg, .png or .dot (default: DIR/graph.*)"
    )
    draw.add_argument("--top", type=int, metavar="N", help="the most cards; more pages are folded")
    draw.add_argument("--focus", metavar="URL", help="draw this page and its neighbours")
    report = command("report", "write the map and the audit as one web page")
    report.add_argument("file", metavar="FILE", nargs="?", help="default: DIR/report.html")
    audit = command("audit", "list broken links, duplicates and other faults of the site")
    about = "exit with 1 if this check finds anything; `errors` and `warnings` name several"
    audit.add_argument("--fail-on", action="append", default=[], metavar="CHECK", help=about)
    diff = command("diff", "say what has changed between two crawls", on_folder=False)
    _add_diff(diff)
    for parser in (audit, diff):
        parser.add_argument("--json", action="store_true", help="print every row, as JSON")
    for parser in (draw, report, diff):
        about = "do not take those that the map lacks"
        parser.add_argument(
            "--no-screenshots", dest="screenshots", action="store_false", help=about
        )
    export = command("export", "write the crawl in another format")
    export.add_argument("format", metavar="FORMAT", help=", ".join(FORMATS))
    about = "compressed if it ends in .gz; - is stdout; for markdown, a folder"
    export.add_argument("file", metavar="FILE", help=about)
    about = "for csv and jsonl: pages, links, ..., seeds, facts, anchors, a check, or records/NAME"
    export.add_argument("--table", help=about)
    about = "for csv: put no ' before text that a spreadsheet takes for a formula"
    export.add_argument("--raw", action="store_true", help=about)
    about = "for text and markdown: only what has changed or gone since this crawl"
    export.add_argument("--since", metavar="OLD", help=about)
    for parser in (audit, export):
        about = "parse the pages in N processes"
        parser.add_argument("--workers", type=_at_least(1), metavar="N", help=about)
        parser.add_argument("--scheduler", metavar="ADDRESS", help="or on this Dask cluster")
    about = "add a column to the page facts (repeatable)"
    export.add_argument(
        "--extract", action="append", default=[], metavar="NAME=SELECTOR", help=about
    )
    return top, commands.choices


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [URL ...] [flags]"
    parser.add_argument("urls", metavar="URL", nargs="*", help="where to start")
    parser.add_argument("--config", metavar="FILE", help="settings as TOML; flags override it")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    _add_settings(parser, DECLARATIONS)


def _add_doctor(parser: argparse.ArgumentParser) -> None:
    _add_settings(parser, ("browser", "scheduler", "mesos", "mesos_role"))


def _add_try(parser: argparse.ArgumentParser) -> None:
    _add_one_page(parser, needs_handlers=True)
    about = "the handler to run (default: that of the stored task, or `default`)"
    parser.add_argument("--handler", metavar="NAME", help=about)
    parser.add_argument("--data", metavar="JSON", type=_json, help="what `page.task.data` gives")


def _add_one_page(parser: argparse.ArgumentParser, needs_handlers: bool) -> None:
    parser.usage = f"%(prog)s URL{' --handlers FILE' if needs_handlers else ''} [flags]"
    parser.add_argument("url", metavar="URL")
    about = "sets the name `handlers`, whose hosts and login are used"
    parser.add_argument("--handlers", metavar="FILE", required=needs_handlers, help=about)
    parser.add_argument("--render", action="store_true", help="take the page from a browser")
    parser.add_argument("--from", dest="folder", metavar="DIR", help="or from this crawl folder")
    parser.add_argument("--config", metavar="FILE", help="settings as TOML; flags override it")
    _add_settings(parser, names_for("try"))


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        example = """such as '{"id": 7}' or '"text"'"""
        raise argparse.ArgumentTypeError(f"takes JSON, {example}: {error}") from None


def _add_diff(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a crawl folder, or a history for its last two")
    parser.add_argument("new", metavar="NEW", nargs="?", help="a later crawl")
    parser.add_argument("--map", metavar="FILE", help="also draw the map with the changes marked")
    parser.add_argument("--report", metavar="FILE", help="also write the changes as a web page")
    for flag, metavar, about in (
        ("--fail-on", "TABLE", "exit with 1 if this table has a row; `any` names all of changes"),
        ("--ignore-url", "REGEX", "leave out the URLs that match"),
        ("--ignore-text", "REGEX", "leave out the text that matches"),
        ("--ignore-element", "SELECTOR", "leave this out of each page"),
    ):
        about += " (repeatable)"
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=about)


def _add_control(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "actions:\n" + "\n".join(
        f"  {use:<45}{about}" for use, about in _ACTIONS.items()
    )
    names = [name for use in _ACTIONS for name in use.split()[0].split("|")]
    parser.add_argument("action", metavar="ACTION", choices=names, type=str.lower, help="see below")
    parser.add_argument("words", metavar="WORD", nargs="*", help="what the action takes")
    parser.add_argument("--force", action="store_true", help="with add: fetch it again")
    parser.add_argument("--at", metavar="N", help="a new rule's place (default: 1, the first)")
    parser.add_argument("--json", action="store_true", help="with show or list: print JSON")
    parser.add_argument("--search", metavar="TEXT", help="with list: only pages with this text")


def _add_rake(parser: argparse.ArgumentParser) -> None:
    def option(flags: str, metavar: str, default: Any, about: str, **more: Any) -> None:
        if default is not None:
            about += f" (default: {default})"
        parser.add_argument(*flags.split(), metavar=metavar, default=default, help=about, **more)

    parser.usage = "%(prog)s [FILE] [flags]"
    parser.add_argument("file", metavar="FILE", nargs="?", help="a JSON array of where to start")
    option("-b --blessed", "FILE", "./blessed.json", "the same")
    option("-o --out", "DIR", "./out", "where the files go")
    option(
        "--out-mode",
        "history|override",
        "history",
        "a dated folder in --out, or --out itself",
        choices=("history", "override"),
        type=lambda text: text.strip().lower(),
    )
    option("-s --state", "DIR", "./state", "the crawls, for resuming")
    option("--cache", "DIR", "./cache", "replies, kept across runs")
    option("-x --concurrency", "N", 10, "requests in flight", type=_at_least(1))
    option("-r --max-retries", "N", 2, "further attempts at a request", type=_at_least(0))
    option("-d --max-depth", "N", 5, "list the dependents of packages this deep", type=_at_least(0))
    for flags, about in _RAKE_SWITCHES.items():
        parser.add_argument(*flags.split(), action="store_true", help=about)
    option("--github", "TOKEN", None, "in place of GITHUB_TOKEN")
    option("--github-rate", "N", 850, "requests a minute, of GitHub's 900", type=_at_least(1))
    option("--contact", "EMAIL", None, "for ecosyste.ms, which serves those who give one better")
    option("--gitlab", "TOKEN", None, "in place of GITLAB_TOKEN")
    option("--registry", "URL", None, "the npm registry (default: that of npm's configuration)")
    option("--dependents-api", "URL", "https://packages.ecosyste.ms/api/v1", "ecosyste.ms")
    option("--github-api", "URL", "https://api.github.com", "GitHub")
    option("--gitlab-api", "URL", "https://gitlab.com/api/v4", "GitLab")
    _add_settings(parser, names_for("rake"))


def _at_least(minimum: int) -> Callable[[str], Any]:
    """Return an argparse type for whole numbers of at least `minimum`."""

    def convert(text: str) -> Any:
        try:
            return number(int, minimum)(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(error) from None

    return convert


def _add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Add the flags of these settings.

    A flag that is not given is left out of the result, so that it overrides neither the config
    file nor what a resume keeps. The values stay text until `parse_values` checks them.
    """
    for name in names:
        declaration = DECLARATIONS[name]
        about = declaration.help
        options: dict[str, Any]
        if isinstance(declaration.default, bool):
            options = {"action": "store_const", "const": not declaration.default}
        elif isinstance(declaration.default, tuple):
            options = {"action": "append", "metavar": declaration.metavar}
            about += " (repeatable)"
        else:
            options = {"metavar": declaration.metavar}
            if declaration.default:
                about += f" (default: {declaration.default})"
        parser.add_argument(
            flag_of(name), dest=name, default=argparse.SUPPRESS, help=about, **options
        )

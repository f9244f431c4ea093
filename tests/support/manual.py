"""Read the manual's Markdown, and follow its instructions as a reader would."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
#: The addresses that the manual uses. A test puts that of its own server in their place.
_ADDRESSES = re.compile(r"https://example\.org|http://127\.0\.0\.1:8321")
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)
_FILE_NAME = re.compile(r"# (\w+\.py)\n")


@dataclass(frozen=True)
class Block:
    """A fenced block of code or output, with the heading that it stands under."""

    heading: str
    language: str
    text: str


def blocks_of(page):
    blocks, heading = [], ""
    parts = _FENCED.split((ROOT / page).read_text())
    for prose, language, text in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        heading = [heading, *_HEADING.findall(prose)][-1]
        blocks.append(Block(heading, language, text))
    return blocks


def anchors_of(path):
    """Return the anchors that GitHub gives to the headings of a page."""
    anchors = set()
    for heading in _HEADING.findall(_FENCED.sub("", path.read_text())):
        anchor = stem = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        anchors.add(anchor)
    return anchors


def dead_links_of(path):
    """Return the relative links of a page whose file or anchor does not exist."""
    prose = re.sub(r"`[^`\n]*`", "", _FENCED.sub("", path.read_text()))
    dead = []
    for link in re.findall(r"\]\(([^)\s]+)\)", prose):
        if re.match(r"\w+:", link):
            continue
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            dead.append(link)
    return dead


class Terminal:
    """A reader's terminal in an empty folder, with `site` for the manual's addresses."""

    def __init__(self, folder, site, **variables):
        self.folder, self._site = folder, site
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._environment = os.environ | {"PATH": path} | variables

    def save(self, block):
        """Write a Python block to the file that its first line names."""
        (self.folder / _FILE_NAME.match(block.text)[1]).write_text(self._text_of(block))

    def start(self, block):
        """Start a block of shell or Python in a process group of its own."""
        program = {"sh": "bash", "python": "python"}[block.language]
        return subprocess.Popen(
            [program, "-c", self._text_of(block)],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, block, status=0):
        """Run a block, check its exit status and return what it printed."""
        process = self.start(block)
        output = process.communicate()[0]
        assert process.returncode == status, output
        return output

    def assert_shows(self, block, output, varying=r"\d+\.\d s"):
        """Check that `output` is what the block shows, in which "..." stands for any lines.

        What matches `varying` may differ, and so may the widths of columns.
        """

        def lines_of(text):
            return [" ".join(line.split()) for line in re.sub(varying, "N", text).splitlines()]

        pattern = "".join(
            r"(?:.*\n)*" if line == "..." else re.escape(line) + "\n"
            for line in lines_of(self._text_of(block))
        )
        assert re.fullmatch(pattern, "\n".join(lines_of(output)) + "\n"), output

    def _text_of(self, block):
        assert "://" not in _ADDRESSES.sub("", block.text), "only the test's server may be asked"
        return _ADDRESSES.sub(self._site, block.text)

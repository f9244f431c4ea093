"""Give a command of control to the crawl in a folder, whether or not that is running."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from pipeline.control import commands
from pipeline.control.client import Remote, not_running, reader_of
from pipeline.core.errors import WavecrawlError
from pipeline.store import dated
from pipeline.store.reader import FolderReader


def send(folder: str, name: str, given: Mapping[str, Any]) -> str:
    """Carry out a command, and return the answer once its effect is committed."""
    arguments = commands.check(name, given)  # a usage error comes before any about the folder
    reader = reader_of(folder)
    if reader.is_running():
        return Remote(folder).send(name, dict(given))
    if name in ("pause", "stop") or (name == "resume" and not reader.state().steering.paused):
        raise not_running(folder)
    if dated.is_concluded(str(reader.files)) and not commands.COMMANDS[name].only_reads:
        raise WavecrawlError(
            f"{reader.files} has ended and is part of a history, so it stays as it is; "
            "the next run begins a new crawl, which can be steered once it has started"
        )
    return _change_folder(reader, name, arguments)


def _change_folder(reader: FolderReader, name: str, arguments: Mapping[str, Any]) -> str:
    from pipeline.core.messages import is_failed_render
    from pipeline.results.analysis.stored_frontier import stored_frontier
    from pipeline.store.store import Commit, Store
    from pipeline.waves.command_effects import CommandEffects

    def failed_renders() -> list[int]:
        rows = reader.table("renders", ["task", "error"]).to_pylist()
        return [row["task"] for row in rows if is_failed_render(row["error"])]

    with (
        contextlib.closing(Store(reader.files)) as store,
        stored_frontier(reader, store.state) as frontier,
    ):
        before = store.state
        effects = CommandEffects(frontier, before.last_settings(), failed_renders)
        answer = effects.carry_out(name, arguments)({})
        if commands.COMMANDS[name].only_reads:
            return answer
        state = dataclasses.replace(
            before,
            steering=frontier.steering,
            counts=frontier.counts_by_name(),
            traps=frontier.traps(),
            gaps=dataclasses.replace(before.gaps, disabled=frontier.count_of_disabled_hosts()),
            stale=sorted({*before.stale, *frontier.stale}),
        )
        if before.shortfall and state.counts["failed"] < before.counts["failed"]:
            cause = "some of its pages had failed, and now wait for another try"
            shortfall = dataclasses.replace(before.shortfall, cause=cause)
            state = dataclasses.replace(state, shortfall=shortfall)
        commit = Commit(state=state)
        commit.rows.update(frontier.take_history())
        store.begin()
        store.commit(commit)
    return f"{answer} The crawl is not running; this takes effect when it is resumed."

"""Which pages `--render auto` chooses, without a browser."""

import random

import numpy as np
import pytest

from pipeline.core.events import Event
from pipeline.core.messages import NO_SCRIPTS, NOT_A_PAGE, Edge, Extracted, Found
from pipeline.core.settings import Settings
from pipeline.frontier.ids import as_ids
from pipeline.frontier.sampling import MIN_SAMPLE, Sampler

GROUP, OTHER_GROUP = 7, 8


@pytest.fixture
def frontier(linked):
    """Its tasks 1 to 400 have been fetched, and all are in GROUP."""
    frontier = linked([f"http://a.test/{n}" for n in range(400)], per_host=400)
    ids = as_ids(job.id for job in frontier.take(400))
    frontier.note_fetched(ids.tolist())
    found = Found.of([(Edge.LINK, [])] * 400)
    groups = np.full(400, GROUP, np.uint64)
    frontier.finish(Extracted(ids, np.zeros(400, np.bool_), groups, found, [], {}, [], []))
    return frontier


def add(sampler, task_ids, group=GROUP):
    return sampler.add(as_ids(task_ids), np.full(len(task_ids), group, np.uint64))


def sample(sampler, task_ids, group=GROUP):
    return add(sampler, task_ids, group) + sampler.top_up()


def test_the_sample_is_small_and_does_not_depend_on_the_order(frontier):
    task_ids = list(range(1, 401))
    first = sample(Sampler(Settings(), frontier), task_ids)
    random.Random(1).shuffle(task_ids)
    sampler = Sampler(Settings(), frontier)
    second = add(sampler, task_ids[:90]) + sample(sampler, task_ids[90:])
    assert sorted(first) == sorted(second)
    assert MIN_SAMPLE <= len(first) <= 20


def test_one_new_link_has_its_whole_group_rendered_and_no_other(frontier):
    sampler = Sampler(Settings(), frontier)
    chosen = sample(sampler, range(1, 41))
    sample(sampler, range(100, 140), OTHER_GROUP)
    assert sampler.note_render(chosen[0], 0) == []
    assert sorted(chosen + sampler.note_render(chosen[1], 1)) == list(range(1, 41))
    assert add(sampler, [50]) == [50]


def test_another_page_takes_the_place_of_one_that_fails_but_not_for_ever(frontier):
    sampler = Sampler(Settings(), frontier)
    tried = []
    chosen = sample(sampler, range(1, 101))
    while chosen:
        tried += chosen
        for task_id in chosen:
            sampler.note_render(task_id, 0, has_failed=True)
        chosen = sampler.top_up()
    assert 3 * MIN_SAMPLE <= len(tried) == len(set(tried)) == len(sampler.failed) < 25


@pytest.mark.parametrize(
    ("settings", "without_scripts", "with_scripts"),
    [
        ({"render": "none"}, 0, 0),
        ({"render": "all"}, 20, 20),
        ({"wait_for": "main"}, 0, 20),
        ({"render_pattern": ("test",)}, 20, 20),
        ({}, 0, MIN_SAMPLE),
    ],
)
def test_what_each_setting_renders(frontier, settings, without_scripts, with_scripts):
    sampler = Sampler(Settings(**settings), frontier)
    assert sample(sampler, range(1, 21), NOT_A_PAGE) == []
    assert len(sample(sampler, range(21, 41), NO_SCRIPTS)) == without_scripts
    assert len(sample(sampler, range(41, 61))) == with_scripts


def test_the_estimate_follows_its_formula(frontier):
    sampler = Sampler(Settings(), frontier)
    for task_id in sample(sampler, range(1, 46)):
        sampler.note_render(task_id, 0)
    estimate = sampler.estimate()
    assert (estimate.pages_spared, estimate.pages_sampled) == (40, 5)
    unnoticed = [(40 / 45) ** pages for pages in range(41)]
    assert unnoticed[estimate.pages_at_most] < 0.05 < unnoticed[estimate.pages_at_most - 1]


def test_a_resume_owes_the_rest_of_a_group_that_needs_scripts(frontier):
    frontier.note_render(3, Event.RENDERED, new_links=2)
    frontier.note_render(4, Event.RENDER_FAILED)
    tables = frontier.take_history()
    sampler = Sampler(Settings(), frontier)
    owed = sampler.replay(lambda table, columns: [part.select(columns) for part in tables[table]])
    assert sorted(owed) == [1, 2, *range(5, 401)]
    assert list(sampler.failed) == [4]

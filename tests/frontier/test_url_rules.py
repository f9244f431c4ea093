"""Each rule on URLs gives a state and a reason, and states change only as the table allows."""

import pytest

from pipeline.frontier.states import TRANSITIONS, TaskState


@pytest.mark.parametrize(
    ("url", "settings", "state", "reason"),
    [
        ("http://b.test/", {}, TaskState.OUT_OF_SCOPE, "outside --scope site"),
        ("http://a.test/x.pdf", {"exclude": ("pdf",)}, TaskState.EXCLUDED, "--exclude pdf"),
        ("http://a.test/x", {"include": ("docs",)}, TaskState.EXCLUDED, "no --include"),
        ("http://a.test/" + "x" * 9000, {}, TaskState.TOO_LONG, "longer than 8,192"),
        ("http://a.test" + "/x" * 9, {}, TaskState.REPEATS, "more than 8 times"),
        ("http://a.test/x", {"max_depth": 0}, TaskState.TOO_DEEP, "depth of 1"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_url_that_is_left_out_has_its_reason(linked, url, settings, state, reason):
    frontier = linked([url], **settings)
    task_id = frontier.find(url)
    assert frontier.state_of(task_id) == state
    assert reason in frontier.why_left_out(task_id)
    assert frontier.take(10) == []


def test_a_url_that_passes_has_no_reason(linked):
    frontier = linked([url := "http://www.a.test" + "/x" * 8])
    assert frontier.why_left_out(frontier.find(url)) is None
    assert [job.url for job in frontier.take(10)] == [url]


def test_a_change_of_state_that_the_table_lacks_is_refused(linked):
    assert TRANSITIONS.keys() == set(TaskState)
    frontier = linked(["http://b.test/"])
    with pytest.raises(AssertionError, match="from OUT_OF_SCOPE to REFUSED"):
        frontier.refuse([(frontier.find("http://b.test/"), "it was never out")])

"""What the local Mesos cannot be made to do: lose calls, and report on tasks out of turn."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.clusters import MesosCluster
from pipeline.clusters.mesos.master import records
from pipeline.clusters.mesos.offers import Needs
from pipeline.clusters.mesos.roster import Roster

OFFER = {
    "id": {"value": "offer"},
    "agent_id": {"value": "agent"},
    "hostname": "agent.test",
    "resources": [
        {"name": "cpus", "scalar": {"value": 1}},
        {"name": "mem", "scalar": {"value": 64}},
        {"name": "ports", "ranges": {"range": [{"begin": 5, "end": 5}]}},
    ],
}


class Scene:
    def __init__(self):
        self.now = 0.0
        self.roster = Roster(Needs(1, 64, range(9)), "*", lambda *_: {}, 60, lambda: self.now)
        self.roster.want("w")

    def after(self, seconds):
        self.now += seconds
        self.roster.tick()
        calls, self.roster.calls = self.roster.calls, []
        return [kind for kind, _ in calls]

    def launch(self):
        self.roster.offered([OFFER])
        [task] = self.roster.calls.pop()[1]["operations"][0]["launch"]["task_infos"]
        return task["task_id"]

    def update(self, task, state, **more):
        self.roster.updated(
            {"task_id": task, "state": state, "agent_id": OFFER["agent_id"], **more}
        )


def test_a_launch_on_a_spent_offer_is_tried_again_under_a_new_id():
    scene, ids = Scene(), set()
    for _ in range(10):
        ids.add((task := scene.launch())["value"])
        assert scene.after(0) == ["SUPPRESS"]
        scene.update(task, "TASK_DROPPED")
        assert scene.after(1) == ["REVIVE"]
    assert (len(ids), scene.roster.error) == (10, None)


def test_a_launch_that_is_not_heard_of_is_reconciled_and_a_kill_is_repeated():
    scene = Scene()
    task = scene.launch()
    assert scene.after(6) == ["SUPPRESS", "RECONCILE"]
    scene.update(task, "TASK_RUNNING", uuid="x")
    assert scene.after(6) == ["ACKNOWLEDGE"]
    scene.roster.drop("w")
    assert [scene.after(seconds) for seconds in (0, 1, 5)] == [["KILL"], [], ["KILL"]]
    scene.update(task, "TASK_KILLED")
    assert scene.after(9) == []


def test_an_unreachable_task_is_replaced_only_when_dask_has_lost_it_and_is_killed_on_return():
    scene = Scene()
    task = scene.launch()
    scene.roster.joined("w")
    scene.update(task, "TASK_UNREACHABLE")
    assert scene.after(9) == ["SUPPRESS"]
    scene.roster.left("w")
    scene.update(task, "TASK_UNREACHABLE")
    assert scene.after(1) == ["REVIVE"]
    scene.launch()
    scene.update(task, "TASK_RUNNING")
    assert "KILL" in scene.after(0)


def test_a_worker_that_fails_to_start_is_reported_and_still_tried():
    scene = Scene()
    for _ in range(6):
        scene.update(scene.launch(), "TASK_FAILED")
        scene.now += 40
    assert "ended 6 times" in scene.roster.error
    scene.launch()
    scene.roster.joined("w")
    assert scene.roster.error is None


def test_a_bad_task_is_reported_and_not_launched_again():
    scene = Scene()
    scene.update(scene.launch(), "TASK_ERROR", message="it is invalid")
    scene.now += 99
    scene.roster.offered([OFFER])
    assert scene.after(0) == ["DECLINE", "SUPPRESS"]
    assert "it is invalid" in scene.roster.error


@given(st.lists(st.dictionaries(st.text(), st.text())), st.integers(1, 40))
def test_records_do_not_depend_on_chunks(events, size):
    encoded = [json.dumps(event, ensure_ascii=False, indent=1).encode() for event in events]
    stream = b"".join(b"%d\n%s" % (len(record), record) for record in encoded)
    assert list(records(stream[at : at + size] for at in range(0, len(stream), size))) == events


@pytest.mark.parametrize(
    "options",
    [{"master_url": "zk://127.0.0.1:1/mesos"}, {"cpus": 0}, {"memory": 512}, {"ports": (9, 1)}],
)
def test_bad_arguments_are_refused_before_any_call(options, host):
    with pytest.raises(pipeline.InputError):
        MesosCluster(**{"master_url": host.url} | options)
    assert not host.log

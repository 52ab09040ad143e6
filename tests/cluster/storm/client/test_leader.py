"""When a step is tried again. tests/storm_cluster/nodes/test_failover.py kills real leaders."""

import json

import pytest
from twisted.internet.task import Clock

from txstorm.cluster.storm.client.leader import (
    FAILOVER_TIMEOUT,
    SETTLING_TIME,
    SUBMISSION_ID,
    Leader,
)
from txstorm.cluster.storm.client.nimbus import CallFailed, Nimbus, Refused, Unavailable
from txstorm.cluster.storm.thrift import storm
from txstorm.errors import ClusterError

SEEDS = [("one", 1), ("two", 2)]


class Cluster(Nimbus):
    """Stands for whichever Nimbus is found. Each fault is used up by one `find` or one call."""

    def __init__(self):
        super().__init__(*SEEDS[1])
        self.find_faults, self.faults, self.lost_replies = [], [], []
        self.not_leading = []
        self.asked, self.warnings, self.submitted = [], [], []
        self.clock = Clock()
        self.leader = Leader(SEEDS, self.warnings.append, self.clock.seconds, self.clock.advance)

    def find(self, seeds, *_):
        self.asked.append(seeds)
        raise_next(self.find_faults)
        return self

    def check_leads(self):
        raise_next(self.not_leading)

    def call(self, method, *arguments):
        raise_next(self.faults)
        if method == "getTopologyConf":
            return self.submitted[0]
        if method == "submitTopologyWithOpts":
            if self.submitted:
                raise Refused("job is already active")
            self.submitted.append(arguments[2])
            raise_next(self.lost_replies)
        jobs = [storm.TopologySummary("job-1", "job") for _ in self.submitted]
        return storm.ClusterSummary(topologies=jobs)

    def submit(self):
        """Returns how many times the archive was uploaded."""
        uploads = []
        self.leader.submit("job", uploads.append, {}, None, None)
        return len(uploads)


def raise_next(faults):
    if faults and (fault := faults.pop(0)):
        raise fault


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr(Nimbus, "find", cluster.find)
    return cluster


def test_an_outage_is_waited_out_with_one_warning_and_the_last_leader_is_asked_first(cluster):
    cluster.faults = [Unavailable("it is down")] * 20
    cluster.find_faults = [None, ClusterError("no seed answers"), Unavailable("none leads")]
    assert cluster.leader.call("getClusterInfo").topologies == []
    assert cluster.warnings == ["it is down\nWaiting up to 90 s for a Nimbus to lead"]
    assert (cluster.asked[0], cluster.asked[-1]) == (SEEDS, SEEDS[::-1])


def test_the_wait_has_an_end_and_a_change_is_then_in_doubt(cluster):
    cluster.faults = [Unavailable("it is down")] * 1000
    with pytest.raises(ClusterError, match="it is down\nThe command may have taken effect"):
        cluster.submit()
    assert cluster.clock.seconds() == FAILOVER_TIMEOUT


def test_seeds_that_never_answered_are_not_waited_for(cluster):
    cluster.find_faults = [ClusterError("no seed answers")]
    with pytest.raises(ClusterError, match="no seed answers"):
        cluster.leader.call("getClusterInfo")
    assert cluster.clock.seconds() == 0


def test_a_call_that_the_leader_fails_twice_is_at_fault(cluster):
    cluster.faults = [CallFailed("one failed"), *[CallFailed("two failed")] * 3]
    with pytest.raises(ClusterError, match="two failed"):
        cluster.leader.call("getClusterInfo")
    assert len(cluster.faults) == 1


def test_a_restarted_nimbus_is_not_used_until_it_leads(cluster):
    cluster.leader.call("getClusterInfo")
    cluster.faults = [Unavailable("it is down")]
    cluster.not_leading = [Unavailable("not leading yet")] * 20
    cluster.leader.call("getClusterInfo")
    assert cluster.not_leading == []


def test_a_refusal_is_final_unless_the_leader_is_new(cluster):
    cluster.faults = [Unavailable("it is down"), Refused("not alive"), None, Refused("not alive")]
    cluster.leader.call("getClusterInfo")
    cluster.clock.advance(SETTLING_TIME)
    with pytest.raises(Refused):
        cluster.leader.call("getClusterInfo")


def test_a_submission_that_did_not_arrive_is_uploaded_again(cluster):
    cluster.faults = [Unavailable("it is down")]
    assert (cluster.submit(), len(cluster.submitted)) == (2, 1)


def test_a_submission_whose_reply_was_lost_is_not_repeated(cluster):
    cluster.lost_replies = [Unavailable("it is down")]
    assert (cluster.submit(), len(cluster.submitted)) == (1, 1)


def test_a_namesake_from_someone_else_is_not_taken_for_ours(cluster):
    cluster.faults = [Unavailable("it is down")]
    cluster.submitted = [json.dumps({SUBMISSION_ID: "theirs"})]
    with pytest.raises(ClusterError, match="already active"):
        cluster.submit()

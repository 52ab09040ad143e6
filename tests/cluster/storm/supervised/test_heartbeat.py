import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from twisted.internet.task import Clock
from twisted.logger import capturedLogs, formatEvent

from support.slots import beats, make_slot
from txstorm.cluster.storm.supervised import heartbeat
from txstorm.cluster.storm.supervised.heartbeat import Heartbeat

SUPERVISOR, SEED, LEADER = ("127.0.0.1", 1), ("seed", 2), ("leader", 3)


@pytest.fixture
def node(tmp_path, monkeypatch):
    @contextmanager
    def connect(host, port, timeout, transport):
        if (host, port) not in node.reachable:
            raise ConnectionRefusedError
        calls = {
            "getLeader": lambda: SimpleNamespace(host="leader", port=3),
            "sendSupervisorWorkerHeartbeat": lambda beat: node.heard.append((host, beat.executors)),
        }
        yield lambda name, *arguments: calls[name](*arguments)

    monkeypatch.setattr(heartbeat, "connect", connect)
    slot = make_slot(tmp_path, {"nimbus.seeds": ["dead", "seed"], "nimbus.thrift.port": 2})
    node = SimpleNamespace(slot=slot, clock=Clock(), heard=[], reachable={SUPERVISOR, SEED, LEADER})
    node.heart = Heartbeat(slot, slot.read_conf(), node.clock.seconds)
    node.heart.executors = [range(2, 4)]
    return node


def test_it_beats_only_while_it_is_vouched_for_and_says_where_it_is_stuck(node):
    node.heart.renew(120)
    node.clock.advance(119)
    node.heart.beat()
    node.clock.advance(2)
    with capturedLogs() as events:
        node.heart.beat()
        node.heart.beat()
    assert (len(beats(node.slot)), len(node.heard)) == (1, 1)
    (warning,) = map(formatEvent, events)
    assert "main thread is stuck" in warning
    assert "  File " in warning
    node.heart.renew(10)
    node.heart.beat()
    assert len(beats(node.slot)) == 2


def test_the_leader_is_told_while_the_supervisor_is_away(node):
    for gone in None, SUPERVISOR, LEADER:
        node.reachable.discard(gone)
        node.heart.beat()
    assert [(host, one.task_end) for host, (one,) in node.heard] == [
        ("127.0.0.1", 3),
        ("leader", 3),
    ]
    assert len(beats(node.slot)) == 3


def test_a_folder_that_cannot_be_written_does_not_end_the_beats(node):
    node.slot.path("heartbeats").rmdir()
    with capturedLogs() as events:
        node.heart.beat()
    assert "Cannot write the heartbeat" in formatEvent(events[0])


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_descendants_are_listed_for_as_long_as_they_live(tmp_path):
    def listed():
        heartbeat.record_children(slot)
        return set(map(int, os.listdir(slot.path("pids"))))

    slot = make_slot(tmp_path)
    command = ["sh", "-c", "sh -c 'echo $$; read line'; true"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        family = {os.getpid(), child.pid, int(child.stdout.readline())}
        assert listed() >= family
    assert listed() & family == {os.getpid()}

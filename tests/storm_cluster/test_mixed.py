"""Python and JVM workers in one topology. They speak TLS, under the default scheduler."""

from collections import defaultdict

import pytest
import yaml

from storm_cluster.harness import HERE, build_jar, until
from support.certificates import TLS, pkcs12_conf
from txstorm.cluster.files import load_layout
from txstorm.cluster.storm.client.watch import wait_until_up
from txstorm.cluster.storm.thrift import storm

JOB = HERE / "jobs" / "mixed" / "mixed.py"
COUNT, KEYS = 500, 20


@pytest.fixture(scope="module")
def finished(cluster):
    tls = pkcs12_conf(cluster.folder, "change-it")
    conf = {"folder": str(cluster.folder)} | tls
    conf |= {key.replace(TLS, TLS + "client."): tls[key] for key in tls if "store" in key}
    options = ["--config", cluster.write("mixed.yaml", yaml.safe_dump(conf))]
    done = cluster.txstorm("submit", JOB, "--jar", build_jar(cluster.folder / "classes"), *options)
    assert "links use TLS" in done.err
    # A tree fails as soon as one branch does, so the last tuples may trail the verdicts.
    wanted = {"*-spout": 2 * COUNT, "relay-*": 2 * COUNT, "record-*": 3 * COUNT}
    until(
        lambda: all(len(cluster.notes(files)) >= count for files, count in wanted.items()),
        lambda: cluster.logs("mixed"),
    )


@pytest.mark.parametrize("spout", ["java-spout", "python-spout"])
def test_acks_and_fails_cross_the_languages(cluster, finished, spout):
    verdicts = sorted((int(n), verdict) for verdict, n in cluster.notes(spout))
    assert verdicts == [(n, "failed" if n == 7 else "acked") for n in range(COUNT)]


def test_each_tuple_arrives_once_on_its_stream(cluster, finished):
    assert sorted(note[:4] for note in cluster.notes("record-*")) == sorted(
        [source, stream, f"word{n % KEYS}", str(n)]
        for n in range(COUNT)
        for source, stream in [
            ("Words", "default"),
            ("numbers", "default"),
            ("relay", "odd" if n % 2 else "Even"),
        ]
    )


@pytest.mark.parametrize("bolt", ["relay", "record"])
def test_a_word_meets_in_one_task_whichever_language_sent_it(cluster, finished, bolt):
    tasks = defaultdict(set)
    for _, _, word, _, task in cluster.notes(f"{bolt}-*"):
        tasks[word].add(task)
    assert [len(of_word) for of_word in tasks.values()] == [1] * KEYS
    assert len(set.union(*tasks.values())) == 3


def test_tasks_and_streams_are_numbered_as_nimbus_does(cluster, finished):
    cluster.assert_numbered_as("mixed", load_layout(str(JOB), {}))


def test_submit_waits_through_an_error_that_a_jvm_survives(cluster, finished):
    warnings = []
    assert wait_until_up(cluster.leader, "mixed", ["record"], 60, print, warnings.append)
    assert "a passing trouble" in warnings[0]


def test_the_languages_stay_apart_or_fail_visibly(cluster, finished):
    python = cluster.ports("mixed", "numbers", "relay")
    assert not python & cluster.ports("mixed", "Words", "record")

    def errors():
        return [text for text in cluster.errors("mixed") if "a passing trouble" not in text]

    assert errors() == []
    assert cluster.attempt("rebalance", "mixed", "--workers=1").status == 1
    cluster.nimbus.call("rebalance", "mixed", storm.RebalanceOptions(0, 1))  # As Storm's CLI can.
    until(errors, lambda: cluster.logs("mixed"))
    assert "Java" in errors()[0]

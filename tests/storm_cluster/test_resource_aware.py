"""The Java example in docs/guide/java.md, under the resource-aware scheduler."""

import pytest

from storm_cluster.harness import example, until
from txstorm.cluster.storm.client.slots import is_resource_aware
from txstorm.cluster.storm.client.watch import wait_until_up
from txstorm.errors import ClusterError


def test_the_languages_get_a_slot_each(cluster):
    assert is_resource_aware(cluster.nimbus.conf())
    (cluster.folder / "job").mkdir()
    done = cluster.txstorm(
        "submit", cluster.write("job/words.py", example("java.md", "python")), "--insecure"
    )
    assert "links are open" in done.err
    assert "words is up, on 2 workers" in done.err
    assert cluster.ports("words", "words") != cluster.ports("words", "show")
    until(lambda: "\nnathan\n" in cluster.logs("words"), lambda: cluster.logs("words"))


def test_an_exception_that_ends_a_jvm_worker_ends_submit(cluster):
    (cluster.folder / "broken").mkdir()
    job = example("java.md", "python").replace("outputs=", 'args_list=["unwanted"], outputs=')
    cluster.txstorm("submit", cluster.write("broken/unfit.py", job), "--insecure", "--timeout=0")
    until(lambda: cluster.errors("unfit"), lambda: cluster.logs("unfit"))
    with pytest.raises(ClusterError, match=r"words failed on .*\n.*null"):
        wait_until_up(cluster.leader, "unfit", ["words"], 60, print, print)

"""The Java example in docs/cluster.md, under the resource-aware scheduler."""

from storm_cluster.harness import example, until
from txstorm.cluster.storm.client.slots import is_resource_aware


def test_the_languages_get_a_slot_each(cluster):
    assert is_resource_aware(cluster.nimbus.conf())
    (cluster.folder / "job").mkdir()
    done = cluster.txstorm("submit", cluster.write("job/words.py", example("python")), "--insecure")
    assert "links are open" in done.err
    assert "words is up, on 2 workers" in done.err
    assert cluster.ports("words", "words") != cluster.ports("words", "show")
    until(lambda: "\nnathan\n" in cluster.logs("words"), lambda: cluster.logs("words"))

"""The examples in docs/cluster.md. `make test-cluster` runs them under the other scheduler."""

import re
import shutil

from storm_cluster.harness import until
from support.processes import ROOT, WORDCOUNT


def example(language):
    page = (ROOT / "docs/cluster.md").read_text(encoding="utf-8")
    return re.search(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]


def test_the_first_try(cluster):
    shutil.copytree(WORDCOUNT.parent, cluster.folder / "examples")
    done = cluster.start("sh", "-ec", example("sh")).wait(200)
    assert done.status == 0, done.err
    assert "wordcount is up, on 2 workers" in done.err
    assert f"\nimport {WORDCOUNT.read_text().split().count('import')}\n" in done.out


def test_the_java_spout(cluster):
    (cluster.folder / "job").mkdir()
    cluster.txstorm("submit", cluster.write("job/words.py", example("python")), "--insecure")
    until(lambda: "\nnathan\n" in cluster.logs("words"), lambda: cluster.logs("words"))

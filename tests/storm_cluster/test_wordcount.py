"""The word count on two workers, by the commands in docs/guide/cluster.md."""

import json
import os
import random
import re
import shutil
import socket
from collections import Counter
from http.client import HTTPConnection

import pytest

from storm_cluster.harness import example, until
from support.processes import ROOT, WORDCOUNT
from txstorm.cluster.files import load_layout

UI_PORT = 8090
_random = random.Random(5)
_WORDS = [[f"wörd{_random.randrange(300)}" for _ in range(10)] for _ in range(2000)]
# The manual has the example count its own source, so comments make that longer.
LINES = WORDCOUNT.read_text().splitlines() + [" ".join(["#", *words]) for words in _WORDS]
COUNTS = Counter(word for line in LINES for word in line.split())
*FIRST_TRY, KILL = example("cluster.md", "sh").splitlines()


@pytest.fixture(scope="module")
def ui(cluster):
    """Storm 1.2's, since Maven has no jar of a later one. It asks Nimbus the same questions."""
    classpath = (ROOT / "build/interop/1.2.4/classpath").read_text().strip()
    options = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", f"-Dstorm.options=ui.port={UI_PORT}"
    home = f"-Dstorm.home={cluster.folder}"
    java = shutil.which("java", path=os.defpath) or "java"  # Storm 3's Java may be too new for it.
    server = cluster.start(java, *options, home, "-cp", classpath, "org.apache.storm.ui.core")

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", UI_PORT)) == 0

    def get(path):
        until(is_listening, lambda: server.out + server.err)
        connection = HTTPConnection("127.0.0.1", UI_PORT, timeout=60)
        connection.request("GET", f"/api/v1/{path}")
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            return json.load(response)

    return get


@pytest.fixture(scope="module")
def submitted(cluster, ui):
    (cluster.folder / "examples").mkdir()
    cluster.write("examples/wordcount.py", "\n".join(LINES))
    done = cluster.start("sh", "-ec", "\n".join(FIRST_TRY)).wait(200)
    assert done.status == 0, done.err
    return done


def test_the_counts_are_exact(cluster, submitted):
    def printed():
        pairs = re.findall(r"^(\S+) (\d+)$", cluster.logs("wordcount"), re.MULTILINE)
        return sorted((word, int(count)) for word, count in pairs)

    assert "wordcount is up, on 2 workers" in submitted.err
    # The Supervisor starts both slots again, and neither may count a second time.
    until(
        lambda: cluster.logs("wordcount").count("this slot is idle") == 2,
        lambda: cluster.logs("wordcount"),
    )
    assert printed() == sorted(COUNTS.items())
    assert re.search(r"\nwordcount +ACTIVE +2 +8 ", submitted.out)
    assert f"\nimport {COUNTS['import']}\n" in submitted.out


def test_the_ui_reports_what_was_sent(cluster, submitted, ui):
    def rows():
        page = ui(f"topology/{cluster.info('wordcount').id}")
        return {row.get("spoutId") or row["boltId"]: row for row in page["spouts"] + page["bolts"]}

    def counts():
        keys = "emitted", "transferred", "acked", "failed"
        return {name: [row[key] or 0 for key in keys] for name, row in rows().items()}

    lines, words, distinct = len(LINES), COUNTS.total(), len(COUNTS)
    expected = {
        "lines": [lines, lines, lines, 0],
        "split": [words, words, lines, 0],
        "count": [distinct, distinct, words, 0],
        "report": [0, 0, distinct, 0],
    }
    until(lambda: counts() == expected, counts)
    assert float(rows()["lines"]["completeLatency"]) > 0


def test_tasks_and_streams_are_numbered_as_nimbus_does(cluster, submitted):
    cluster.assert_numbered_as("wordcount", load_layout(str(WORDCOUNT), {"topology.workers": 2}))


def test_a_name_in_use_is_refused(cluster, submitted):
    refused = cluster.attempt("submit", "examples/wordcount.py")
    assert (refused.status, "uploading" in refused.err) == (1, False)
    assert "the name wordcount is in use" in refused.err


def test_kill_frees_the_name(cluster, submitted):
    assert cluster.errors("wordcount") == []
    assert cluster.run("sh", "-c", KILL).status == 0
    assert cluster.nimbus.call("getClusterInfo").topologies == []


def test_a_module_that_the_node_lacks_is_reported(cluster):
    (cluster.folder / "needy").mkdir()
    cluster.write("needy/needy.py", "import stays_home\n" + WORDCOUNT.read_text())
    cluster.write("needy/stays_home.py", "")
    failed = cluster.attempt("submit", "needy/needy.py", "--exclude=stays_home.py")
    assert failed.status == 1
    assert "No module named 'stays_home'" in failed.err
    assert "txstorm kill needy" in failed.err

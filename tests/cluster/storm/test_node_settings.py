"""Finding a node's own settings from a JVM worker's command line."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from txstorm.cluster.storm import node_settings
from txstorm.cluster.storm.node_settings import NODE_DEFAULTS, read_node_settings

SERVERS, GRACE = "storm.zookeeper.servers", "supervisor.worker.shutdown.sleep.secs"


def command(folder, file="", options=""):
    path = f"{folder}/lib/*:{__file__}:{folder}:{folder}/stormjar.jar"
    return [
        "java",
        f"-Dstorm.conf.file={file}",
        f"-Dstorm.options={options}",
        "-cp",
        path,
        "Worker",
    ]


def test_what_the_file_leaves_out_has_storms_default_and_its_other_keys_are_ignored(tmp_path):
    text = f"\ufeff{SERVERS}:\r\n  - zk\r\ntopology.workers: 9\r\n"
    (tmp_path / "storm.yaml").write_bytes(text.encode())
    assert read_node_settings(command(tmp_path)) == NODE_DEFAULTS | {SERVERS: ["zk"]}


@pytest.mark.parametrize("servers", ["%5B%22a%22%2C+%22b%22%5D", '["a","b"]'])
def test_the_supervisors_own_file_and_options_win(tmp_path, servers):
    (tmp_path / "storm.yaml").write_text("storm.zookeeper.port: 1")
    (tmp_path / "other.yaml").write_text(f"{GRACE}: 7\n{SERVERS}: [zk]")
    options = f"{SERVERS}={servers},storm.zookeeper.root%3D%2Fother"
    found = read_node_settings(command(tmp_path, tmp_path / "other.yaml", options))
    assert found == NODE_DEFAULTS | {
        GRACE: 7,
        SERVERS: ["a", "b"],
        "storm.zookeeper.root": "/other",
    }


def test_with_no_file_nimbuss_settings_stand(tmp_path):
    assert read_node_settings(command(tmp_path)) == {}


def test_a_broken_file_is_not_quoted(tmp_path):
    (tmp_path / "storm.yaml").write_text("a.password: 'hush")
    script = sys.executable, "-S", node_settings.__file__, Path(yaml.__file__).parents[1]
    done = subprocess.run([*script, *command(tmp_path)], capture_output=True, text=True)
    assert done.stdout == ""
    assert done.stderr == "txstorm: cannot read the node's storm.yaml (ScannerError)\n"

"""What reaches a node. `make test-cluster` runs these daemons in the C locale."""

import io
import json
from pathlib import Path

import thriftpy2
from thriftpy2.rpc import client_context
from thriftpy2.transport import TFramedTransportFactory

from storm_cluster.harness import until
from support.processes import PRELUDE
from support.wheels import install, make_tool

BLOBS = """
struct Access { 1: i32 type, 2: optional string name, 3: i32 access }
struct Meta { 1: list<Access> acl }
service Nimbus {
    string beginCreateBlob(1: string key, 2: Meta meta)
    void uploadBlobChunk(1: string session, 2: binary chunk)
    void finishBlobUpload(1: string session)
}
"""

JOB = """
import json, pathlib, subprocess

def attempt(action, *arguments):
    try:
        return action(*arguments)
    except Exception as error:
        return repr(error)

def read(name):
    return pathlib.Path(name).read_text(encoding="utf-8")

def run(command):
    return subprocess.check_output([command], text=True).strip()

class Look(Spout):
    def initialize(self, conf, context):
        import tool
        commands = "./run.sh", "./prêt.sh", "tool", "tool-script", tool.__path__[0] + "/helper"
        seen = {
            "files": [attempt(read, name) for name in ("données/été.csv", "words.txt", "plain")],
            "programs": [attempt(run, command) for command in commands],
            "data is no program": not os.access("données/été.csv", os.X_OK),
            "settings": [conf["greeting"], conf.get("clé"), os.environ["CITY"]],
        }
        pathlib.Path(conf["folder"], f"seen.{os.getpid()}").write_text(json.dumps(seen))
    def next_tuple(self):
        pass

class Job(Topology):
    config = {
        "greeting": "grüß",
        "topology.environment": {"CITY": "Zürich"},
        "topology.blobstore.map": {"words": {"localname": "words.txt"}, "plain": {}},
    }
    look = Look.spec(par=2)
"""


def create_blob(key, data):
    thrift = thriftpy2.load_fp(io.StringIO(BLOBS), "blobs_thrift")
    options = {"trans_factory": TFramedTransportFactory(), "socket_timeout": 60_000}
    with client_context(thrift.Nimbus, "127.0.0.1", 6627, **options) as nimbus:
        session = nimbus.beginCreateBlob(key, thrift.Meta([thrift.Access(type=1, access=7)]))
        nimbus.uploadBlobChunk(session, data)
        nimbus.finishBlobUpload(session)


def test_files_programs_settings_and_blobs_arrive_whole(cluster, monkeypatch):
    variables = Path(f"/proc/{cluster.pid_of('supervisor')}/environ").read_bytes()
    assert b"LC_ALL=C" in variables.split(b"\0")
    app = cluster.folder / "app"
    (app / "données").mkdir(parents=True)
    job = cluster.write("app/files.py", PRELUDE + JOB)
    cluster.write("app/données/été.csv", "chaud")
    cluster.write("app/words.txt", "a stand-in for the blob")
    cluster.write("app/requirements.txt", "tool")
    for name in "run.sh", "prêt.sh":
        (cluster.folder / cluster.write(f"app/{name}", "#!/bin/sh\necho ran")).chmod(0o755)
    site = install(cluster.folder / "env", make_tool(cluster.folder))
    monkeypatch.setenv("PYTHONPATH", str(site))
    create_blob("words", b"from a blob")
    create_blob("plain", b"by its key")

    options = "--workers=2", f"-ofolder={cluster.folder}", "-oclé=[à]"
    said = cluster.txstorm("submit", job, *options).err
    expected = {
        "files": ["chaud", "from a blob", "by its key"],
        "programs": ["ran", "ran", "tool", "tool", "helper"],
        "data is no program": True,
        "settings": ["grüß", ["à"], "Zürich"],
    }
    assert [json.loads(file.read_text()) for file in cluster.folder.glob("seen.*")] == [
        expected
    ] * 2
    assert "left out words.txt, as the blob words.txt takes its place" in said
    assert "tool installs outside site-packages, such as libtool.so" in said

    # The Supervisor must be able to delete the names that it could not have written.
    cluster.txstorm("kill", "files", "--wait=0")
    until(lambda: not list(cluster.sandbox.glob("local/supervisor/stormdist/files-*/resources")))

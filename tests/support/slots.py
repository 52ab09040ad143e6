"""A slot's folder as a Supervisor leaves it, and a ZooKeeper client that keeps all in a dict."""

import gzip
import io
import json
from types import SimpleNamespace

import msgspec
import thriftpy2
from kazoo.exceptions import ConnectionLoss, NodeExistsError, NoNodeError
from thriftpy2.utils import deserialize

from txstorm.cluster.storm.manifest import Manifest
from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.thrift import pack, storm, unpack

TOPOLOGY_ID = "job-1-1"
CONF = {
    "nimbus.seeds": ["127.0.0.1"],
    "nimbus.thrift.port": 1,
    "storm.zookeeper.root": "/storm",
    "supervisor.worker.shutdown.sleep.secs": 3,
    "supervisor.worker.start.timeout.secs": 120,
    "supervisor.worker.timeout.secs": 30,
}

_LOCAL_STATE = """
struct Executor { 1: i32 first, 2: i32 last }
struct Beat { 1: i32 time, 2: string topology_id, 3: list<Executor> executors, 4: i32 port }
struct Part { 1: string name, 2: binary bits }
struct State { 1: map<string, Part> parts }
"""
_local_state = thriftpy2.load_fp(io.StringIO(_LOCAL_STATE), "local_state_thrift")


def make_slot(root, conf=None, port=1, **manifest):
    folder, resources = root / "worker", root / "stormdist" / "resources"
    for path in folder / "pids", folder / "heartbeats", folder / "artifacts", resources / "app":
        path.mkdir(parents=True)
    (folder / "resources").symlink_to(resources)
    packed = gzip.compress(json.dumps(CONF | (conf or {})).encode())
    (resources.parent / "stormconf.ser").write_bytes(packed)
    usual = {"topology": "job.py", "python": "3.0", "fingerprint": 0, "java_tasks": {}}
    manifest = Manifest(**usual | {"python_tasks": {"s": (2, 2)}} | manifest)
    (resources / "manifest.json").write_bytes(msgspec.json.encode(manifest))
    return Slot(str(folder), TOPOLOGY_ID, "node", 1, port)


def beats(slot):
    """What the Supervisor would read, oldest first."""
    found = []
    for marker in sorted(slot.path("heartbeats").glob("*.version")):
        state = deserialize(_local_state.State(), marker.with_suffix("").read_bytes())
        part = state.parts["worker-heartbeat"]
        assert part.name == "org.apache.storm.generated.LSWorkerHeartbeat"
        found.append(deserialize(_local_state.Beat(), part.bits))
    return found


class Znodes:
    """The part of kazoo's client that is used, with Nimbus's side of it too."""

    def __init__(self):
        self.data = {f"/workerbeats/{TOPOLOGY_ID}": b"", f"/errors/{TOPOLOGY_ID}": b""}
        self.away = False
        self.watches = {}
        self.listeners = []
        self._sequence = 0
        self.set_status("ACTIVE")

    def put(self, kind, value):
        path = f"/{kind}/{TOPOLOGY_ID}"
        if value is None:
            del self.data[path]
        else:
            self.data[path] = value if isinstance(value, bytes) else pack(value)
        if watch := self.watches.pop(path, None):
            watch(None)

    def set_status(self, name):
        self.put("storms", storm.StormBase(getattr(storm.TopologyStatus, name)))

    def assign(self, hands, host="127.0.0.1"):
        """`hands` maps ports to executors."""
        slots = {
            (tasks[0], tasks[-1]): storm.NodeInfo("node", [port])
            for port, hand in hands.items()
            for tasks in hand
        }
        self.put("assignments", storm.Assignment({"node": host}, slots))

    def errors(self, component):
        folder = f"/errors/{TOPOLOGY_ID}/{component}"
        paths = [f"{folder}/{name}" for name in sorted(self.get_children(folder))]
        return [unpack(storm.ErrorInfo, self.data[path]).error for path in paths]

    def exists(self, path):
        if self.away:
            raise ConnectionLoss
        return path in self.data

    def get(self, path, watch=None):
        self._require(path)
        if watch:
            self.watches[path] = watch
        return self.data[path], SimpleNamespace(version=0)

    def get_children(self, path):
        return [one.rpartition("/")[2] for one in self.data if one.rpartition("/")[0] == path]

    def set(self, path, data):
        self._require(path)
        self.data[path] = data

    def create(self, path, data=b"", sequence=False):
        self._require(path.rpartition("/")[0])
        self._sequence += 1
        path += f"{self._sequence:010}" * sequence
        if path in self.data:
            raise NodeExistsError
        self.data[path] = data

    def delete(self, path):
        self._require(path)
        del self.data[path]

    def add_listener(self, listener):
        self.listeners.append(listener)

    def stop(self):
        self.away = True

    close = stop

    def _require(self, path):
        if not self.exists(path):
            raise NoNodeError

"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on the PATH."""

import json
import os
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.processes import until
from txstorm.errors import StoreError
from txstorm.state.checkpoints import open_store

KEY_ID, SECRET = "tester", "not-a-real-secret"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def s3_conf(port, location=None):
    """Settings for a store at that port, by default under a prefix of its own."""
    return {
        "txstorm.state.dir": location or f"s3://checkpoints/{secrets.token_hex(4)}",
        "txstorm.state.s3.endpoint": f"http://127.0.0.1:{port}",
        "txstorm.state.s3.access.key.id": KEY_ID,
        "txstorm.state.s3.secret.access.key": SECRET,
    }


@contextmanager
def seaweed(folder):
    """Yields its S3 port, once the bucket "checkpoints" can be written."""
    with ExitStack() as stack:
        holders = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
        ports = {name: each.getsockname()[1] for name, each in zip(_PORTS, holders, strict=True)}
    keys = {"accessKey": KEY_ID, "secretKey": SECRET}
    user = {"name": KEY_ID, "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [
        *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
        *("-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with open(folder / "weed.log", "wb") as log:
        environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # Not seven at once.
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    def is_up():
        assert server.poll() is None, (folder / "weed.log").read_text()
        try:  # An administrator's first write makes the bucket.
            return open_store(s3_conf(ports["s3.port"])).create("first", b"data")
        except StoreError:
            return False

    try:
        until(is_up, (folder / "weed.log").read_text)
        yield ports["s3.port"]
    finally:
        server.kill()
        server.wait()
        for port in ports.values():  # No flag moves these.
            for left in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                left.unlink()

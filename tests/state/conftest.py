import os

import pytest

from support.checkpoints import CheckpointRig
from support.processes import reserve_port
from support.s3 import seaweed


@pytest.fixture(autouse=True)
def no_account(monkeypatch, release_ports):
    """Whatever account the tester has stays out of it, and no request can leave loopback."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in "AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT":
        monkeypatch.setenv(name, f"http://127.0.0.1:{reserve_port()}")


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def rig():
    rig = CheckpointRig()
    rig.polling = True
    yield rig
    rig.close()

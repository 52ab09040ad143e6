import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.processes import Shell, reservations
from support.rig import Rig

WITHOUT_TLS = Path(__file__).parent / "support" / "without_tls"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    database=None,
    max_examples=100,
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives to the end, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def release_ports():
    with reservations:
        yield


@pytest.fixture
def rig():
    rig = Rig()
    yield rig
    rig.close()


@pytest.fixture
def shell(tmp_path, monkeypatch, request):
    if not request.node.get_closest_marker("tls"):  # Loading it is a fifth of a process's start.
        monkeypatch.setenv("PYTHONPATH", str(WITHOUT_TLS), prepend=os.pathsep)
    shell = Shell(tmp_path)
    yield shell
    shell.close()

"""The releases of Storm under test, and what each can do."""

from support.processes import ROOT

VERSIONS = (ROOT / "tests/interop/peer/versions.txt").read_text().split()

_FIRST_WITH = {"load": (1, 0), "backpressure": (2, 0), "partial_key": (2, 0), "tls": (2, 6, 4)}


def release(version):
    return tuple(map(int, version.split(".")))


def has(version, feature):
    return release(version) >= _FIRST_WITH[feature]

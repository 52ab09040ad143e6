"""What `txstorm submit` tells the nodes, in `resources/manifest.json`. boot.py reads it too."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec

from txstorm.cluster.storm.slot import Slot

SECRET_CREDENTIAL = "txstorm.secret"
"""The topology credential that authenticates links."""
PASSWORDS_CREDENTIAL = "txstorm.passwords"
"""The one with the settings that are not for all to see, as JSON."""
SURVIVED = "\n[the worker carried on]"
"""Ends each error in the UI that did not end its worker, so that `submit` goes on waiting."""


def with_passwords(conf: Mapping[str, Any], credentials: Mapping[str, str]) -> dict[str, Any]:
    return {**conf, **json.loads(credentials.get(PASSWORDS_CREDENTIAL, "{}"))}


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    topology: str  # FILE.py or package.module, within resources/app, and perhaps :Class.
    python: str  # The release that resources/site-packages is for, such as 3.11.
    reactor_options: list[str] = []  # For twistd.
    fingerprint: int  # `Layout.numbering`, as it was submitted.
    chosen: list[str] = []  # The keys that the user set, of those that `inherited` judges.
    python_tasks: dict[str, tuple[int, int]]  # Each component's first and last task.
    java_tasks: dict[str, tuple[int, int]]  # Likewise. Ackers are in neither.
    # The settings that are not ASCII, which Nimbus stores in its locale's encoding, if it can.
    settings: dict[str, Any] = {}
    # Paths within resources/, quoted as in a URL. resources.py explains them.
    numbered: list[str] = []
    programs: list[str] = []

    @classmethod
    def read(cls, slot: Slot) -> Self:
        return msgspec.json.decode(slot.path("resources", "manifest.json").read_bytes(), type=cls)

    def python_components(self, executors: Sequence[range]) -> list[str]:
        return _find_components(self.python_tasks, executors)

    def java_components(self, executors: Sequence[range]) -> list[str]:
        return _find_components(self.java_tasks, executors)

    def error_component(self, executors: Sequence[range]) -> str:
        """The component under which the UI shows errors that are a whole worker's."""
        return [*self.python_components(executors), *self.python_tasks, *self.java_tasks][0]


def _find_components(tasks: Mapping[str, tuple[int, int]], executors: Sequence[range]) -> list[str]:
    return [
        name
        for name, (first, last) in tasks.items()
        if any(first <= executor[0] <= last for executor in executors)
    ]

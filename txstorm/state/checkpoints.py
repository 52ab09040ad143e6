"""A run's checkpoints in a store: how one is committed, read and cleared away.

No file ever changes. Workers write parts, and then the leader creates the next numbered manifest,
which names them. That is the commit. A manifest can be created only once, so of two leaders that
want the same number, one finds it taken and must end. An attempt therefore begins by creating a
manifest, which fences off any leader that has stalled.

Every file's name starts with the number of the manifest for which it was written. So a file with a
number below the last checkpoint's is garbage, unless a manifest that is kept names it.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain
from typing import Any, TypeVar

from txstorm.config import KEYS, Settings
from txstorm.errors import CheckpointError, ConfigError, StoreError
from txstorm.secret_sources import read_secrets
from txstorm.state.format import Manifest, Section, decode, encode
from txstorm.state.stores import FolderStore, Store

KEPT = 3  # Manifests. The older ones are only for a reader that has begun on one.
_NAME = re.compile(
    r"(?P<number>\d{12})"
    r"(?:(?P<manifest>\.manifest)|-[0-9a-f]+-(?P<attempt>\d+)-[\w-]+\.(?P<kind>\w+))"
    r"(?P<draft>\.\w+\.tmp)?"
)

T = TypeVar("T")


def open_store(conf: Mapping[str, Any]) -> Store:
    """The store that `conf` names. This does not yet touch it."""
    settings = Settings.from_conf(conf)
    if not settings.uses_s3:
        return FolderStore(settings.state_location)
    if not find_spec("obstore"):
        raise ConfigError(
            f"{settings.state_location} needs obstore, from the `s3` extra: "
            "pip install '.[s3]' in txstorm's folder"
        )
    from txstorm.state.s3 import S3Store

    return S3Store(Settings.from_conf({**conf, **read_secrets([KEYS["s3_secret"]], conf)}))


def file_name(attempt: Manifest, number: int, label: str) -> str:
    """A name that no other attempt uses. `label` is such as "4.part"."""
    return f"{number:012}-{attempt.run_id}-{attempt.attempt}-{label}"


class Checkpoints:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._kept: deque[Manifest] = deque(maxlen=KEPT)

    def numbers(self) -> list[int]:
        """Those of the manifests, in order."""
        return _manifest_numbers(self.store.names())

    def last_number(self) -> int:
        """That of the last manifest, or 0. Other files may show that it is one which is lost."""
        names = self.store.names()
        numbers = _manifest_numbers(names)
        for match in filter(None, map(_NAME.fullmatch, names)):
            if match["attempt"]:
                numbers.append(int(match["attempt"]))
            if match["kind"] == "part":
                numbers.append(int(match["number"]) - 1)
        return max(numbers, default=0)

    def manifest(self, number: int) -> Manifest:
        return self.read(_manifest_name(number), Manifest)

    def latest(self) -> Manifest | None:
        last = self.last_number()
        return self.manifest(last) if last else None

    def knows_launch(self, launch_id: str) -> bool:
        """Whether any manifest that can be read is that launch's."""
        for number in self.numbers():
            with suppress(CheckpointError):
                if self.manifest(number).launch_id == launch_id:
                    return True
        return False

    def sections(self, manifest: Manifest) -> Iterator[Section]:
        return chain.from_iterable(self.read_parts(manifest))

    def read_parts(self, manifest: Manifest) -> Iterator[list[Section]]:
        names = [self._checked(part.name) for part in manifest.parts]
        for name, data in zip(names, self.store.read_many(names), strict=True):
            yield decode(data, list[Section], self._where(name))

    def read(self, name: str, kind: type[T]) -> T:
        return decode(self.store.read(self._checked(name)), kind, self._where(name))

    def _checked(self, name: str) -> str:
        """A name that was read from the store must not lead out of it."""
        if not _NAME.fullmatch(name):
            raise CheckpointError(f"{self.store.location} names {name!r:.100}, which is not ours")
        return name

    def _where(self, name: str) -> str:
        return f"{self.store.location.rstrip('/')}/{name}"

    def write(self, name: str, content: object) -> int:
        """Make the file, unless it exists. Return its size."""
        data = encode(content)
        self.store.create(name, data)
        return len(data)

    def begin(self, plan: Callable[[Manifest | None, int], Manifest], fresh: bool) -> Manifest:
        """Lock the store, and create the manifest that `plan` makes of the last, and its number.

        If `fresh`, the last manifest may be damaged.
        """
        self.store.lock()
        for _ in range(KEPT):  # A stalled leader may wake and commit, until it has been fenced off.
            last = self.last_number()
            try:
                previous = self.manifest(last) if last else None
            except CheckpointError:
                if not fresh:
                    raise
                previous = None
            manifest = plan(previous, last + 1)
            self._kept.clear()
            self._kept.extend([previous] if previous else [])
            if self._try_to_commit(manifest):
                return manifest
        raise self._taken_over()

    def commit(self, manifest: Manifest) -> None:
        """Raises `CheckpointError` if a later attempt has begun."""
        if not self._try_to_commit(manifest):
            raise self._taken_over()

    def _try_to_commit(self, manifest: Manifest) -> bool:
        name, data = _manifest_name(manifest.number), encode(manifest)
        # A store that has retried an unclear write may find our own file in its way.
        if not self.store.create(name, data) and self.store.read(name) != data:
            return False
        names = self.store.names()
        highest = max(_manifest_numbers(names), default=0)
        if highest < manifest.number:
            raise StoreError(f"{self.store.location} does not list the file that it has just made")
        # The number may have been free only because a later attempt had cleared its manifest away.
        if highest > manifest.number:
            return False
        self._kept.append(manifest)
        self.store.delete(self._garbage(names))
        return True

    def _garbage(self, names: list[str]) -> list[str]:
        oldest, latest = self._kept[0], self._kept[-1]
        needed = {part.name for manifest in self._kept for part in manifest.parts}
        spent_below = latest.number if latest.stage == "finished" else latest.checkpoint
        matches = [match for name in set(names) - needed if (match := _NAME.fullmatch(name))]
        return [
            match[0]
            for match in matches
            if int(match["number"]) < (oldest.number if match["manifest"] else spent_below)
        ]

    def _taken_over(self) -> CheckpointError:
        return CheckpointError(
            f"another run or a later attempt has taken over {self.store.location}, and goes on "
            f"from this one's last checkpoint. Two runs each need their own {KEYS['state_dir']}"
        )


def _manifest_name(number: int) -> str:
    return f"{number:012}.manifest"


def _manifest_numbers(names: list[str]) -> list[int]:
    matches = filter(None, map(_NAME.fullmatch, names))
    return sorted(int(each["number"]) for each in matches if each["manifest"] and not each["draft"])

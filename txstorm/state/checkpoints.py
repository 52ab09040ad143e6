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
from collections.abc import Callable, Iterator
from typing import TypeVar

from txstorm.config import KEYS, Settings
from txstorm.errors import CheckpointError, ConfigError, StoreError
from txstorm.state.format import Manifest, Section, decode, encode
from txstorm.state.stores import FolderStore, Store

KEPT = 3  # Manifests. The older ones are only for a reader that has begun on one.
_NAME = re.compile(r"(\d{12})(?:-[0-9a-f]+-\d+-[\w-]+\.\w+|(\.manifest))(\.\w+\.tmp)?")

T = TypeVar("T")


def open_store(settings: Settings) -> Store:
    if "://" in settings.state_location:
        raise ConfigError(f"{KEYS['state_dir']} is {settings.state_location!r}: name a folder")
    return FolderStore(settings.state_location)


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

    def manifest(self, number: int) -> Manifest:
        return self.read(_manifest_name(number), Manifest)

    def latest(self) -> Manifest | None:
        numbers = self.numbers()
        return self.manifest(numbers[-1]) if numbers else None

    def sections(self, manifest: Manifest) -> Iterator[Section]:
        for part in manifest.parts:
            yield from self.read(part.name, list[Section])

    def read(self, name: str, kind: type[T]) -> T:
        where = f"{self.store.location.rstrip('/')}/{name}"
        # A name that was read from the store must not lead out of it.
        return decode(self.store.read(name) if _NAME.fullmatch(name) else None, kind, where)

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
            last = max(self.numbers(), default=0)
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
            if int(match[1]) < (oldest.number if match[2] else spent_below)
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
    return sorted(int(match[1]) for match in matches if match[2] and not match[3])

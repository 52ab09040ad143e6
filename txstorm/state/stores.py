"""Places that hold named files which never change: a folder, or memory. `s3.py` has another."""

import fcntl
import os
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path

from txstorm.config import KEYS
from txstorm.errors import CheckpointError, StoreError

LOCK_PATIENCE = 1.0  # A process that has just been killed may still hold the lock.


class Store(ABC):
    """Any thread may call it. A method that fails raises `StoreError`."""

    location: str

    @abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Make a file, whole and durable. If one of that name exists, leave it and return False."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    def read_many(self, names: Iterable[str]) -> Iterator[bytes | None]:
        """In order. A store that is slow to answer reads ahead."""
        return map(self.read, names)

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def delete(self, names: Collection[str]) -> None:
        """Any of them may be gone already."""

    def lock(self) -> None:  # noqa: B027
        """Keep a second run out until `unlock`, if the store can. If not, it fences the first."""

    def unlock(self) -> None:  # noqa: B027
        """This is for good: it also undoes a `lock` that another thread has yet to finish."""


class MemoryStore(Store):
    """For a simulation."""

    location = "memory"

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def create(self, name: str, data: bytes) -> bool:
        is_new = name not in self.files
        self.files.setdefault(name, data)
        return is_new

    def read(self, name: str) -> bytes | None:
        return self.files.get(name)

    def names(self) -> list[str]:
        return list(self.files)

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            self.files.pop(name, None)


class FolderStore(Store):
    def __init__(self, location: str) -> None:
        self.location = location
        self._folder = Path(location).expanduser().absolute()  # A component may change the folder.
        self._lock: FileIO | None = None
        self._is_unlocked = False

    def create(self, name: str, data: bytes) -> bool:
        draft = self._folder / f"{name}.{secrets.token_hex(4)}.tmp"
        with self._explaining("write"):
            try:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                os.link(draft, self._folder / name)  # Unlike a rename, this replaces nothing.
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
            sync_folder(self._folder)
        return True

    def read(self, name: str) -> bytes | None:
        with self._explaining("read"):
            try:
                return (self._folder / name).read_bytes()
            except FileNotFoundError:
                return None

    def names(self) -> list[str]:
        with self._explaining("list"):
            return os.listdir(self._folder) if self._folder.exists() else []

    def delete(self, names: Collection[str]) -> None:
        with self._explaining("delete"):
            for name in names:
                (self._folder / name).unlink(missing_ok=True)

    def lock(self) -> None:
        if self._lock is not None:
            return
        with self._explaining("write"), ExitStack() as on_failure:
            make_folder(self._folder)
            lock = on_failure.enter_context((self._folder / "lock").open("ab", buffering=0))
            deadline = time.monotonic() + LOCK_PATIENCE
            while not _try_to_lock(lock.fileno()):
                if time.monotonic() >= deadline:
                    raise CheckpointError(
                        f"another run is using {self.location}: stop it, or give this one "
                        f"another {KEYS['state_dir']}"
                    )
                time.sleep(0.02)
            on_failure.pop_all()
        self._lock = lock
        if self._is_unlocked:
            lock.close()

    def unlock(self) -> None:
        self._is_unlocked = True
        if self._lock is not None:
            self._lock.close()

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"cannot {verb} checkpoints in {self.location}: {error.strerror}. Mend that and "
                "run the topology again, which goes on from its last checkpoint"
            ) from None


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def make_folder(folder: Path) -> None:
    """Make it and its parents, so that they outlast a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Make durable the names that have been added to it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""A sink's folder: the names of its parts, and how a part gets from unfinished to finished.

A part is written in a hidden folder, and committed by renaming it into the sink's. A rename is
atomic and cannot happen twice, so it does not matter who tries, or how often. A part's name has its
run, attempt and task, so a stalled task that wakes can spoil nobody else's.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from txstorm.connectors.interfaces import SinkContext
from txstorm.state.stores import make_folder, sync_folder

_PART = re.compile(
    r"part-(?P<sink>.+)-(?P<run>[0-9a-f]{16})-(?P<attempt>\d{6,})-\d{8,}-\d+"
    r"\.(txt|jsonl|csv)(\.gz)?(?P<copy>\.\d+)?"
)
_COPY_BYTES = 1 << 20


def _as_name(text: str) -> str:
    return quote(text, safe="", errors="backslashreplace")[:100]


class OutputFolder:
    def __init__(self, path: Path, context: SinkContext) -> None:
        self.path = path
        self._hidden = path / f".unfinished-{_as_name(context.topology)}"
        self._context, self._sink = context, _as_name(context.name)

    def name_part(self, number: int, suffix: str) -> str:
        """One task's parts sort in the order of their rows."""
        it = self._context
        return f"part-{self._sink}-{it.run_id}-{it.attempt:06}-{number:08}-{it.task_index}{suffix}"

    def parts_of_other_runs(self) -> list[Path]:
        run_id = self._context.run_id
        return [self.path / part[0] for part in _parts_in(self.path) if part["run"] != run_id]

    def create(self, name: str) -> int:
        """Return the descriptor of a new, unfinished part."""
        while True:
            with suppress(FileNotFoundError):  # Another task may be removing the hidden folder.
                return os.open(self._hidden / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            make_folder(self._hidden)

    def sync_unfinished(self) -> None:
        sync_folder(self._hidden)

    def publish(self, name: str) -> bool:
        """False if the part is nowhere. Its reader may have taken it away."""
        try:
            os.rename(self._hidden / name, self.path / name)
        except FileNotFoundError:
            return (self.path / name).exists()
        return True

    def cut(self, name: str, size: int) -> None:
        """Put a copy of an unfinished part's start in its place, where its writer cannot reach."""
        copy = f"{name}.{self._context.attempt}"
        with suppress(FileNotFoundError), open(self._hidden / name, "rb") as original:
            with open(self.create(copy), "wb") as file:
                while data := original.read(min(size - file.tell(), _COPY_BYTES)):
                    file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.rename(self._hidden / copy, self._hidden / name)

    def discard_abandoned(self) -> None:
        """Delete the unfinished parts of this sink's earlier attempts, and of earlier runs."""
        for part in _parts_in(self._hidden):
            is_earlier = part["sink"] == self._sink and int(part["attempt"]) < self._context.attempt
            if is_earlier or part["run"] != self._context.run_id:
                (self._hidden / part[0]).unlink(missing_ok=True)

    def tidy(self) -> None:
        with suppress(OSError):  # It has unfinished parts, or has gone already.
            self._hidden.rmdir()


def _parts_in(folder: Path) -> list[re.Match[str]]:
    try:
        return list(filter(None, map(_PART.fullmatch, os.listdir(folder))))
    except FileNotFoundError:
        return []

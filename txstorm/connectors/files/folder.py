"""A sink's folder: the names of its parts, and how a part gets from unfinished to finished.

A part is written in a hidden folder, and committed by renaming it into the sink's. A rename is
atomic and cannot happen twice, so it does not matter who tries, or how often. A part's name has its
run, attempt and task, so a stalled task that wakes can spoil nobody else's.

A reader may take a finished part away, so after a crash a part that is nowhere may have been
committed, or lost. To tell which, an empty receipt is put in the hidden folder before the rename.
"""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from txstorm.connectors.interfaces import SinkContext
from txstorm.state.stores import make_folder, sync_folder

_STEM = r"(?P<sink>.+)-(?P<run>[0-9a-f]{16})-(?P<attempt>\d{6,})-\d{8,}-\d+"
_PART = re.compile(rf"part-{_STEM}\.(txt|jsonl|csv)(\.gz)?")
# These names have neither a part's prefix nor its suffix, so no pattern for parts matches them.
_HIDDEN = re.compile(rf"{_STEM}\.(unfinished|receipt|copy\d+)")
_COPY_BYTES = 1 << 20


def _as_name(text: str) -> str:
    return quote(text, safe="", errors="backslashreplace")[:100]


class OutputFolder:
    """Its methods take the names that the parts have once they are finished."""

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
        return [self.path / part[0] for part in _list(self.path, _PART) if part["run"] != run_id]

    def create(self, name: str, kind: str = "unfinished") -> int:
        """Return the descriptor of a new file in the hidden folder."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        while True:
            with suppress(FileNotFoundError):  # Another task may be removing the hidden folder.
                return os.open(self._hide(name, kind), flags, 0o666)
            make_folder(self._hidden)

    def sync_unfinished(self) -> None:
        sync_folder(self._hidden)

    def is_lost(self, name: str) -> bool:
        # In the order in which they come to exist, since a stalled task may be publishing it now.
        places = self._hide(name), self._hide(name, "receipt"), self.path / name
        return not any(place.exists() for place in places)

    def publish(self, names: Collection[str]) -> None:
        if not names:
            return
        for name in names:
            os.close(self.create(name, "receipt"))
        self.sync_unfinished()
        for name in names:
            with suppress(FileNotFoundError):  # It has been published already.
                os.rename(self._hide(name), self.path / name)
        sync_folder(self.path)

    def cut(self, name: str, size: int) -> None:
        """Put a copy of an unfinished part's start in its place, where its writer cannot reach."""
        copy = f"copy{self._context.attempt}"
        with suppress(FileNotFoundError), open(self._hide(name), "rb") as original:
            with open(self.create(name, copy), "wb") as file:
                while data := original.read(min(size - file.tell(), _COPY_BYTES)):
                    file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.rename(self._hide(name, copy), self._hide(name))

    def discard_receipts(self, names: Iterable[str]) -> None:
        for name in names:
            self._hide(name, "receipt").unlink(missing_ok=True)

    def discard_hidden(self, before_attempt: float, keep_receipts: Iterable[str] = ()) -> None:
        """Delete what earlier runs have left, and this sink's attempts before that one."""
        kept = {self._hide(name, "receipt").name for name in keep_receipts}
        for file in _list(self._hidden, _HIDDEN):
            is_earlier = file["sink"] == self._sink and int(file["attempt"]) < before_attempt
            if (is_earlier or file["run"] != self._context.run_id) and file[0] not in kept:
                (self._hidden / file[0]).unlink(missing_ok=True)

    def tidy(self) -> None:
        with suppress(OSError):  # It is not empty, or has gone already.
            self._hidden.rmdir()

    def _hide(self, name: str, kind: str = "unfinished") -> Path:
        stem = name.removeprefix("part-").removesuffix(".gz").rpartition(".")[0]
        return self._hidden / f"{stem}.{kind}"


def _list(folder: Path, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    try:
        return list(filter(None, map(pattern.fullmatch, os.listdir(folder))))
    except FileNotFoundError:
        return []

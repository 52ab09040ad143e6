"""Finds the files that a followed file has been renamed to, as by logrotate."""

import os
import re
from contextlib import suppress

_NUMBER_OR_DATE = re.compile(r"[._-]\d[\d._-]*")


def find_renamed(path: str, inode: int, needs_like_name: bool) -> str | None:
    """The file beside `path` that has that inode. Inodes are reused, so it may be another file."""
    name, entries = _neighbours(path)
    stem = name.partition(".")[0] if needs_like_name else ""
    return next((e.path for e in entries if e.inode() == inode and e.name.startswith(stem)), None)


def find_next(path: str, modified_at: int) -> str | None:
    """The first rotated file, such as "app.log.1", that was written after that time."""
    name, entries = _neighbours(path)
    times = {}
    for entry in entries:
        if entry.name.startswith(name) and _NUMBER_OR_DATE.fullmatch(entry.name, len(name)):
            times[entry.path] = entry.stat().st_mtime_ns
    return min((it for it in times if times[it] > modified_at), key=times.__getitem__, default=None)


def _neighbours(path: str) -> tuple[str, list[os.DirEntry[str]]]:
    folder, name = os.path.split(os.path.realpath(path))  # It is a link's target that is rotated.
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        return name, list(entries)
    return name, []

"""Which files a source's `path` stands for: one file, those in a folder, or a pattern's matches."""

import glob
import os
import re
from fnmatch import fnmatchcase

# Other programs' conventions for a file that is not data, or not yet whole.
_IGNORED = re.compile(r"[._].*|.*(\.(tmp|part|crdownload|inprogress)|~)", re.DOTALL)


def is_pattern(path: str, root: str) -> bool:
    return glob.escape(path) != path and not os.path.lexists(os.path.join(root, path))


def list_files(path: str, root: str) -> list[str]:
    """Their names, in order. Those are relative to `root` if `path` is."""
    whole = os.path.join(root, path)
    if os.path.isdir(whole):
        names = [os.path.join(path, n) for n in os.listdir(whole) if not _IGNORED.fullmatch(n)]
    elif is_pattern(path, root):
        names = list(set(glob.glob(path, root_dir=root, recursive=True)))
    else:
        names = [path]
    return sorted(name for name in names if os.path.isfile(os.path.join(root, name)))


def would_list(path: str, file: str) -> bool:
    """Whether `path` would stand for that file, if it existed."""
    path, file = os.path.realpath(path), os.path.realpath(file)
    return path == os.path.dirname(file) or _matches(path.split(os.sep), file.split(os.sep))


def _matches(patterns: list[str], names: list[str]) -> bool:
    if not patterns or not names:
        return not patterns and not names
    pattern, name = patterns[0], names[0]
    is_shown = not name.startswith(".") or pattern.startswith(".")
    if pattern == "**":
        tails = (patterns, patterns[1:]) if is_shown else ()
        return _matches(patterns[1:], names) or any(_matches(tail, names[1:]) for tail in tails)
    is_match = name == pattern or (is_shown and fnmatchcase(name, pattern))
    return is_match and _matches(patterns[1:], names[1:])

"""Which files a source's `path` stands for: one file, those in a folder, or a pattern's matches."""

import glob
import os
import re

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

"""Checks the options that the file source and the file sink share."""

import os

from txstorm.errors import TopologyError

FORMATS = "lines", "jsonl", "csv"


def check_path(path: object) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text or "\0" in text:
        raise TopologyError(f"path must be text, a Path or a Setting, not {path!r}")
    if "://" in text:
        raise TopologyError("path is a URL: give a path on a local or a mounted disk")
    return os.path.normpath(os.path.expanduser(text))


def check_format(name: object) -> str:
    if name not in FORMATS:
        raise TopologyError(f'format must be "lines", "jsonl" or "csv", not {name!r}')
    return str(name)


def check_delimiter(delimiter: object) -> None:
    is_character = isinstance(delimiter, str) and len(delimiter) == 1
    if not is_character or delimiter in ('"', "\r", "\n"):
        raise TopologyError(f'delimiter must be one character, such as ";", not {delimiter!r}')


def check_compression(compression: object) -> None:
    if compression not in (None, "gzip"):
        raise TopologyError(f'compression must be None or "gzip", not {compression!r}')

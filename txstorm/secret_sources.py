"""Reads the secrets that a configuration keeps in files or in the environment."""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from typing import Any

from txstorm.config import KEYS, KIB, LINK_SECRET_SOURCES, check_source, sources_of
from txstorm.errors import ConfigError

_MAX_BYTES = 64 * KIB


def with_secrets(conf: Mapping[str, Any]) -> dict[str, Any]:
    """Return `conf`, with each secret that links use set to what its source holds now."""
    in_use = [
        key
        for key in LINK_SECRET_SOURCES.values()
        if conf.get(KEYS["authentication" if key == KEYS["secret"] else "tls"])
    ]
    return {**conf, **read_secrets(in_use, conf)}


def read_secrets(keys: Iterable[str], conf: Mapping[str, Any]) -> dict[str, str]:
    """The secret for each of `keys` that `conf` has with `.file` or `.env` added."""
    found = {}
    for source, key in sources_of(keys).items():
        check_source(source, conf)
        if name := conf.get(source):
            is_file = source.endswith(".file")
            try:
                found[key] = _decode(_read_file(name) if is_file else _read_variable(name))
            except ValueError as problem:
                # After `KEY.env=$SECRET` in a shell, the "name" is the secret itself.
                may_show = is_file or re.fullmatch(r"[A-Z_][A-Z0-9_]{0,30}", name)
                what = f"is {name!r}" if may_show else "is taken as a variable's name"
                raise ConfigError(f"{source} {what}, which {problem}") from None
    return found


def _read_variable(name: str) -> bytes:
    if name not in os.environ:
        raise ValueError("is unset: give the name of a variable that holds the secret, with no $")
    return os.fsencode(os.environ[name])


def _read_file(path: str) -> bytes:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # A pipe could not be read a second time.
            raise ValueError("is not a plain file: name one that holds the secret")
        with open(path, "rb") as file:
            return file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None


def _decode(data: bytes) -> str:
    """One way for both, so that a file and a variable filled from it hold the same secret."""
    if len(data) > _MAX_BYTES:
        raise ValueError(f"has over {_MAX_BYTES} bytes: it must hold only the secret")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeError:
        raise ValueError(
            "is not UTF-8 text: save it so, or make it with `openssl rand -hex 32`"
        ) from None
    if not text.strip():
        raise ValueError("is empty: put the secret in it")
    return text.replace("\r\n", "\n").strip("\r\n")

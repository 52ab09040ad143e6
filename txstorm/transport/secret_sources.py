"""Reads the secrets that a configuration keeps in files or in the environment."""

import os
import stat
from collections.abc import Mapping
from typing import Any

from txstorm.config import KEYS, KIB, SECRET_SOURCES
from txstorm.errors import ConfigError

_MAX_CHARACTERS = 64 * KIB


def with_secrets(conf: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `conf`, with each secret that is in use set to what its source holds now."""
    found = {}
    for source, key in SECRET_SOURCES.items():
        switch = KEYS["authentication" if key == KEYS["secret"] else "tls"]
        if conf.get(switch) and (name := conf.get(source)):
            found[key] = read_secret(source, name)
    return {**conf, **found} if found else conf


def read_secret(source: str, name: str) -> str:
    """`source` is the key that ends in `.file` or `.env`, and `name` its value."""
    try:
        return _read_file(name) if source.endswith(".file") else _read_variable(name)
    except ValueError as problem:
        raise ConfigError(f"{source} is {name!r}, which {problem}") from None


def _read_variable(name: str) -> str:
    if not (secret := os.environ.get(name, "").strip("\r\n")):
        raise ValueError("is unset or empty: give the name of a variable that holds the secret")
    return secret


def _read_file(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # A pipe could not be read a second time.
            raise ValueError("is not a plain file: name one that holds the secret")
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(
            "is not UTF-8 text: save it so, or make it with `openssl rand -hex 32`"
        ) from None
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"has over {_MAX_CHARACTERS} characters: it must hold only the secret")
    if not text.strip():
        raise ValueError("is empty: write the secret in it")
    return text.strip("\n")

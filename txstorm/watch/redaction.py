"""Keeps secrets out of the messages of exceptions, which a status carries to whoever asks."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from txstorm.config import is_secret

MAX_SHOWN = 500  # Characters.
HIDDEN = "***"
_SHORTEST = 4  # Hiding every "1" or "no" would garble a message, and protect nothing.
_DEEPEST = 5
_WORDS = r"password|passwd|passphrase|secret|token|credentials?|(?:api|access|private)[-_.]?key"
_SECRET_NAME = re.compile(_WORDS, re.IGNORECASE)
_IN_A_URL = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)")
_ASSIGNED = re.compile(
    rf"""((?:{_WORDS})(?:=|['"]: )|authorization['"]?: ['"]?(?:bearer|basic) )"""
    r"""(?:'[^']*'|"[^"]*"|[^\s&;,'")]+)""",
    re.IGNORECASE,
)


def secrets_in(*confs: Mapping[str, Any]) -> list[str]:
    """The values whose keys, there or in the environment, say that they are secret."""
    found = {secret for conf in (*confs, dict(os.environ)) for secret in _secrets(conf, False, 0)}
    return sorted(found, key=len, reverse=True)  # One may hold another.


def _secrets(value: object, is_named: bool, depth: int) -> Iterator[str]:
    if isinstance(value, str | int):
        if is_named and not isinstance(value, bool) and len(str(value)) >= _SHORTEST:
            yield str(value)
    elif isinstance(value, dict) and depth < _DEEPEST:
        for key, item in list(value.items()):
            is_secret_key = is_secret(str(key)) or bool(_SECRET_NAME.search(str(key)))
            yield from _secrets(item, is_named or is_secret_key, depth + 1)
    elif isinstance(value, list | tuple) and depth < _DEEPEST:
        for item in value:
            yield from _secrets(item, is_named, depth + 1)


def redact(message: str, secrets: list[str]) -> str:
    """It is shortened last, since half a secret would not be recognised."""
    for secret in secrets:
        message = message.replace(secret, HIDDEN).replace(repr(secret)[1:-1], HIDDEN)
    for pattern in _IN_A_URL, _ASSIGNED:
        message = pattern.sub(rf"\1{HIDDEN}", message)
    return message if len(message) <= MAX_SHOWN else f"{message[:MAX_SHOWN]}..."

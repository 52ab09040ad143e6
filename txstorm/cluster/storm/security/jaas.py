"""Reads the client's section of a JAAS file, such as:

    StormClient {
        org.apache.zookeeper.server.auth.DigestLoginModule required
        username="bob" password="...";
    };

The file holds passwords, so an error gives a line's number and never its text.
"""

import getpass
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from txstorm.config import MIB
from txstorm.errors import ConfigError

SECTION = "StormClient"

_MAX_CHARACTERS = MIB
_TOKEN = re.compile(
    r"""\s+ | //[^\n]* | /\*.*?\*/
    | (?P<quote>["']) (?P<quoted>(?:\\.|(?!(?P=quote))[^\\\n])*+) (?P=quote)
    | (?P<word>[\w$.*-]+) | (?P<mark>.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_TEXT = "a name or a quoted value"
_HINTS = {"#": ": a comment starts with //"} | dict.fromkeys("“”‘’", ": use straight quotes")


@dataclass(frozen=True)
class Login:
    """The options of the section's modules. As in Storm, a later module's beat an earlier one's."""

    path: str
    options: dict[str, str] = field(repr=False)

    @classmethod
    def read(cls, path: str) -> Self:
        try:
            with open(path, encoding="utf-8-sig") as file:
                text = file.read(_MAX_CHARACTERS + 1)
        except OSError as error:
            raise ConfigError(f"cannot read the JAAS file {path}: {error.strerror}") from None
        except UnicodeError:
            raise ConfigError(f"the JAAS file {path} is not UTF-8: save it as that") from None
        if len(text) > _MAX_CHARACTERS:
            raise ConfigError(f"{path} is too large to be a JAAS file")
        found = [options for name, options in _Parser(path, text).sections() if name == SECTION]
        if len(found) != 1:
            count = len(found) or "no"
            raise ConfigError(f"the JAAS file {path} has {count} {SECTION} sections: it needs one")
        return cls(path, found[0])

    def get(self, name: str, default: str = "") -> str:
        def expand(match: re.Match[str]) -> str:
            if match[1] == "user.name":
                return getpass.getuser()
            if match[1] == "user.home":
                return str(Path.home())
            if match[1] in ("/", "file.separator"):
                return os.sep
            raise ConfigError(f"{name} in {self.path} uses a property of Java's: write it out")

        return re.sub(r"\$\{([^}]*)\}", expand, self.options.get(name, default))

    def is_on(self, name: str) -> bool:
        return self.get(name).lower() == "true"

    def require(self, name: str) -> str:
        if value := self.get(name):
            return value
        raise ConfigError(f'{SECTION} in {self.path} has no {name}: add {name}="..."')


class _Parser:
    def __init__(self, path: str, text: str) -> None:
        self._path = path
        self._text = text
        self._tokens = (match for match in _TOKEN.finditer(text) if match.lastgroup)
        self._next = next(self._tokens, None)

    def sections(self) -> Iterator[tuple[str, dict[str, str]]]:
        while self._next:
            name, options = self._take(_TEXT), {}
            self._take("{")
            while not self._skip("}"):
                self._take(_TEXT)  # The module's class,
                self._take(_TEXT)  # and a flag such as `required`.
                while self._next and not self._next["mark"]:
                    key = self._take(_TEXT)
                    self._take("=")
                    options[key] = self._take(_TEXT)
                self._take(";")
            self._take(";")
            yield name, options

    def _skip(self, mark: str) -> bool:
        return bool(self._next and self._next["mark"] == mark and self._take(mark))

    def _take(self, wanted: str) -> str:
        token = self._next
        if token is None or (token["mark"] or _TEXT) != wanted:
            line = self._text.count("\n", 0, token.start() if token else -1) + 1
            what = wanted if wanted == _TEXT else f"`{wanted}`"
            hint = _HINTS.get(token[0], "") if token else ""
            raise ConfigError(f"the JAAS file {self._path} needs {what} on line {line}{hint}")
        self._next = next(self._tokens, None)
        return token[0] if token["quoted"] is None else _ESCAPE.sub(_unescape, token["quoted"])


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1], 8)) if match[1] else _CONTROLS.get(match[2], match[2])

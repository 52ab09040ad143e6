"""What a new link proves itself with: the shared secret, and the certificates of each side.

Their files may be replaced while the process runs. No timer watches them: whoever next asks for
the credentials, a new link or a watcher, has them read again if they have changed. Links that are
up are left alone.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from txstorm.config import KEYS, LINK_SECRET_SOURCES, Settings
from txstorm.errors import ConfigError
from txstorm.secret_sources import with_secrets

if TYPE_CHECKING:
    from txstorm.plugins.netty.tls import TlsSide

# Anyone can open a link, and opening a store is slow on purpose.
CHECK_INTERVAL = 1.0

_PATH_KEYS = [
    *(key for key in KEYS.values() if ".tls." in key and key.endswith(".path")),
    *(key for key in LINK_SECRET_SOURCES if key.endswith(".file")),
]

_log = Logger()


class Credentials(NamedTuple):
    secret: str
    server_tls: "TlsSide | None" = None
    client_tls: "TlsSide | None" = None

    @classmethod
    def read(cls, conf: Mapping[str, Any]) -> Self:
        settings = Settings.from_conf(with_secrets(conf))
        if not settings.tls:
            return cls(settings.secret)
        try:
            from txstorm.plugins.netty.tls import TlsSide
        except ImportError as error:
            raise ConfigError(
                f"{KEYS['tls']} is on, which needs the tls extra ({error}): "
                "pip install 'txstorm[tls]'"
            ) from None
        sides = TlsSide(settings, is_client=False), TlsSide(settings, is_client=True)
        return cls(settings.secret, *sides)

    def __repr__(self) -> str:
        return "<Credentials>"  # Keeps the secret out of logs.


class CredentialSource:
    """Raises `ConfigError` if the first credentials are bad. Later bad ones are passed over."""

    def __init__(self, conf: Mapping[str, Any], clock: IReactorTime) -> None:
        # twistd's --rundir, or a component, may change the working folder.
        paths = {key: str(Path(conf[key]).absolute()) for key in _PATH_KEYS if conf.get(key)}
        self._conf = {**conf, **paths}
        self._clock = clock
        self._paths = sorted(set(paths.values()))
        self._versions = list(map(_version, self._paths))
        self._credentials = Credentials.read(self._conf)
        self._checked = clock.seconds()
        self._complaint = ""

    def current(self) -> Credentials:
        """It may be called on any thread: at worst, two read the same files."""
        if self._paths and abs(self._clock.seconds() - self._checked) >= CHECK_INTERVAL:
            self._checked = self._clock.seconds()
            versions = list(map(_version, self._paths))
            if versions != self._versions:
                self._renew(versions)
        return self._credentials

    def _renew(self, versions: list[object]) -> None:
        try:
            self._credentials = Credentials.read(self._conf)
        except ConfigError as error:
            # The next check tries again: the key may follow its certificate, or the clock catch up.
            if str(error) != self._complaint:
                self._complaint = str(error)
                _log.warn("Keeping the credentials in use: {error}", error=self._complaint)
        else:
            states = zip(self._paths, self._versions, versions, strict=True)
            changed = ", ".join(path for path, old, new in states if old != new)
            _log.info("New links use the renewed {files}", files=changed)
            self._versions, self._complaint = versions, ""


def _version(path: str) -> object:
    """It differs once the file is rewritten or replaced, or a link to it leads elsewhere."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns

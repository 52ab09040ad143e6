"""A txstorm transport over Unix sockets, for one user's workers on one machine."""

import errno
import fcntl
import os
import random
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from twisted.internet.endpoints import UNIXClientEndpoint
from twisted.internet.error import CannotListenError

from txstorm.errors import BindError, ConfigError
from txstorm.interfaces import Security
from txstorm.transport import BaseContext, StreamClient, StreamServer, TransportOptions, is_loopback

MAX_PATH_BYTES = 103  # The limit on macOS. Linux allows 107.


class Options(TransportOptions):
    transport = "unix"
    folder: str = "~/.txstorm-unix"


class Context(BaseContext):
    provides = Security.ISOLATION
    options_type = Options

    def prepare(self, conf: Mapping[str, Any]) -> None:
        super().prepare(conf)
        if not is_loopback(self.settings.bind_host):
            raise ConfigError(f"Unix sockets cannot serve {self.settings.bind_host}: use 127.0.0.1")
        try:
            self.folder = private_folder(self.options.folder)
        except (OSError, RuntimeError, ValueError) as error:
            raise ConfigError(
                f"set txstorm.transport.unix.folder to another folder: {error}"
            ) from None

    def make_client(self, topology_id: str, host: str, port: int) -> StreamClient:
        endpoint = UNIXClientEndpoint(self.reactor, str(self.folder / str(port)))
        return StreamClient(self.settings, self.reactor, host, port, endpoint)

    def make_server(self, topology_id: str, port: int) -> StreamServer:
        try:
            with locked(self.folder):
                port = port or self.free_port()
                path = self.folder / str(port)
                if is_stale(path):
                    path.unlink()
                listen = partial(self.reactor.listenUNIX, str(path), backlog=self.settings.backlog)
                return StreamServer(self.settings, port, listen, self.reactor)
        except (OSError, CannotListenError) as error:
            raise BindError(f"cannot listen on port {port}: {error}") from error

    def free_port(self) -> int:
        taken = {path.name for path in self.folder.iterdir()}
        return random.choice([port for port in range(61000, 65536) if str(port) not in taken])


def private_folder(name: str) -> Path:
    """Make or find a folder that no other user can enter, move or replace."""
    folder = Path(name).expanduser().resolve()
    if len(os.fsencode(folder / "65535")) > MAX_PATH_BYTES:
        raise ValueError(f"a socket's path in {folder} would be over {MAX_PATH_BYTES} bytes")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise ValueError(f"{folder} must be yours, with mode 700")
    for parent in folder.parents:
        status = parent.lstat()
        shared = status.st_mode & 0o022 and not status.st_mode & 0o1000  # Sticky, as /tmp is.
        if shared or status.st_uid not in (0, os.geteuid()):
            raise ValueError(f"another user could replace what is in {parent}")
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep two workers from clearing and taking the same name at once."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_stale(path: Path) -> bool:
    """Whether `path` is the socket of a server that was killed."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED

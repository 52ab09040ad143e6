"""Which HTTP port each worker gets."""

from txstorm.config import KEYS, Settings
from txstorm.errors import ConfigError
from txstorm.transport import is_loopback
from txstorm.worker import Address


def watch_port(settings: Settings, address: Address) -> int | None:
    """The HTTP port of the worker at `address`: 0 for any free one, and None for none."""
    if settings.watch_port is not None or settings.watch_offset is None:
        return settings.watch_port
    port = address.port + settings.watch_offset
    if not address.port < port < 2**16:
        raise ConfigError(
            f"{KEYS['watch_offset']} takes the worker's port {address.port} to {port}: "
            "use one that gives a higher port, up to 65535"
        )
    return port


def launched_watch_ports(settings: Settings, workers: int) -> list[int]:
    """The HTTP ports for `txstorm run`. Its workers' ports are arbitrary, so no offset applies."""
    first = settings.watch_port
    if first is None and settings.watch_offset is None:
        return []
    if first and first + workers > 2**16:
        raise ConfigError(f"{KEYS['watch_port']} leaves no room for {workers} ports: lower it")
    return [first + number if first else 0 for number in range(workers)]


def peers_watch_address(settings: Settings, us: Address, peer: Address) -> str | None:
    """The HTTP address of `peer`, if it follows from the settings and our watchers can reach it."""
    if settings.watch_offset is None or settings.watch_port is not None:
        return None
    port = peer.port + settings.watch_offset
    if not is_loopback(settings.watch_host):
        return str(Address(peer.host, port))
    return str(Address(settings.watch_host, port)) if peer.host == us.host else None

"""What a host's name or address means on this machine."""

import socket
from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Whether `host` is this machine and no other can reach it. No name is looked up."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def look_up(host: str) -> list[str]:
    """The addresses of `host`, if it has any, with IPv4 first as in Java. It blocks."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    numeric = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
    return sorted((socket.getnameinfo(each[4], numeric)[0] for each in found), key=_is_ipv6)


def interface_for(host: str) -> str:
    """Where to listen, so that other machines that dial `host` get through.

    That is every address, unless `host` is one of this machine's. Behind NAT it is not, and Debian
    gives a machine's own name the address 127.0.1.1, which only that machine believes.
    """
    addresses = look_up(host)
    for address in addresses:
        if not is_loopback(address) and _is_ours(address):
            return address
    return "::" if addresses and _is_ipv6(addresses[0]) else "0.0.0.0"


def _is_ipv6(address: str) -> bool:
    return ":" in address


def _is_ours(address: str) -> bool:
    family, kind, _, _, any_port = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM)[0]
    try:
        with socket.socket(family, kind) as trial:
            trial.bind(any_port)
    except OSError:
        return False
    return True

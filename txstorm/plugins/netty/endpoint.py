"""Dials a host by its name.

Twisted's `HostnameEndpoint` refuses a name with an underscore, and Supervisors advertise such
names: Docker Compose calls one `app-supervisor-1.app_default`.
"""

from typing import Any, NamedTuple

from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import TCP4ClientEndpoint, TCP6ClientEndpoint
from twisted.internet.error import ConnectError, ConnectionRefusedError, DNSLookupError
from twisted.internet.interfaces import IHostResolution, IProtocol, IResolutionReceiver
from zope.interface import implementer


class HostEndpoint(NamedTuple):
    reactor: Any
    host: str
    port: int
    timeout: float
    """For each of the host's addresses."""

    async def connect(self, factory: Any) -> IProtocol:
        """Try the addresses in turn, IPv4 first, which is where a server of that name listens."""
        errors: list[ConnectError] = []
        for address in sorted(await self._addresses(), key=isIPv6Address):
            kind: Any = TCP6ClientEndpoint if isIPv6Address(address) else TCP4ClientEndpoint
            connecting: Deferred[IProtocol] = kind(
                self.reactor, address, self.port, self.timeout
            ).connect(factory)
            try:
                return await connecting
            except ConnectError as error:
                errors.append(error)
        if not errors:
            raise DNSLookupError(f"{self.host} has no address")
        # A refusal shows that the host is there, which says more than an address with no route.
        raise next((each for each in errors if isinstance(each, ConnectionRefusedError)), errors[0])

    async def _addresses(self) -> list[str]:
        if isIPAddress(self.host):  # A look-up takes a thread, which this can do without.
            return [self.host]
        receiver = _Receiver()
        self.reactor.nameResolver.resolveHostName(receiver, self.host, self.port)
        return await receiver.done


@implementer(IResolutionReceiver)
class _Receiver:
    def __init__(self) -> None:
        self.done: Deferred[list[str]] = Deferred()
        self._addresses: list[str] = []

    def resolutionBegan(self, resolutionInProgress: IHostResolution) -> None:
        pass

    def addressResolved(self, address: Any) -> None:
        self._addresses.append(address.host)

    def resolutionComplete(self) -> None:
        self.done.callback(self._addresses)

"""Makes the transport that a configuration names, if it can honour that configuration."""

from collections.abc import Mapping
from typing import Any

from txstorm.config import Settings
from txstorm.interfaces import IContext
from txstorm.transport.declarations import check_own_keys, check_security
from txstorm.transport.loading import prepare_context


class TransportFactory:
    @staticmethod
    def make_context(conf: Mapping[str, Any]) -> IContext:
        """Return a prepared context of the transport in `storm.messaging.transport`.

        That is a name in the entry-point group `txstorm.transports`, or a dotted name. It stands
        for a class that implements `IContext`, or for a class, object or module whose
        `make_context(conf)` or `makeContext(conf)` returns a prepared one. Raises `ConfigError`
        otherwise, and if the context does not declare the security or the keys that `conf` has.
        """
        context = prepare_context(conf)
        check_own_keys(context, conf)
        check_security(context, Settings.from_conf(conf))
        return context

    @staticmethod
    def makeContext(conf: Mapping[str, Any]) -> IContext:
        """`make_context`, as Storm spells it."""
        return TransportFactory.make_context(conf)

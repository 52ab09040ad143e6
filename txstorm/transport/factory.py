"""Makes the transport that a configuration names, if it can honour that configuration."""

from collections.abc import Mapping
from typing import Any

from txstorm.config import (
    KEYS,
    SECRET_SOURCES,
    TRANSPORT_PREFIX,
    Settings,
    check_source,
    sources_of,
)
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
        settings = Settings.from_conf(conf)
        check_own_keys(context, conf, settings.transport)
        check_security(context, settings)
        return context

    @staticmethod
    def makeContext(conf: Mapping[str, Any]) -> IContext:
        """`make_context`, as Storm spells it."""
        return TransportFactory.make_context(conf)


def make_trial_context(conf: Mapping[str, Any]) -> IContext:
    """Return a context to ask for its declarations, and never to use.

    It reads no store and no secret, since those may be only on the machines that run the workers.
    """
    trial = {**conf, KEYS["tls"]: None}
    its_own = [key.rpartition(".")[0] for key in conf if key.startswith(TRANSPORT_PREFIX)]
    for source, key in (SECRET_SOURCES | sources_of(its_own)).items():
        if conf.get(source):
            check_source(source, conf)
            trial |= {source: None, key: "not read"}
    return TransportFactory.make_context(trial)

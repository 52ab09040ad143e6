"""Finds the transport that a configuration names."""

from collections.abc import Mapping
from typing import Any, cast

from twisted.python.reflect import namedAny
from zope.interface import Invalid
from zope.interface.verify import verifyObject

from txstorm.config import KEYS, Settings
from txstorm.errors import ConfigError
from txstorm.interfaces import IContext
from txstorm.transport.secret_sources import with_secrets

_STORM_NAMES = {
    f"{package}.messaging.{plugin}.Context": f"txstorm.plugins.{plugin}.Context"
    for package in ("org.apache.storm", "backtype.storm")
    for plugin in ("netty", "local")
} | {"backtype.storm.messaging.zmq": "txstorm.plugins.zeromq.Context"}


class TransportFactory:
    @staticmethod
    def make_context(conf: Mapping[str, Any]) -> IContext:
        """Return a prepared context of the transport in `storm.messaging.transport`.

        That is the dotted name of a class that implements `IContext`, or of a class, object or
        module whose `make_context(conf)` returns a prepared one. Raises `ConfigError` otherwise.
        """
        name = Settings.from_conf(conf).transport
        conf = with_secrets(conf)  # Even a transport with no base class gets the secret itself.
        subject = f"{KEYS['transport']} is {name!r}"
        try:
            plugin = namedAny(_STORM_NAMES.get(name, name))
            if isinstance(plugin, type):
                plugin = plugin()
        except Exception as error:
            raise ConfigError(
                f"{subject}, which cannot be loaded: {type(error).__name__}: {error}"
            ) from error

        if hasattr(plugin, "make_context") and not IContext.providedBy(plugin):
            made = plugin.make_context(conf)
            return _verified(made, f"{subject}, whose make_context did not return an IContext")
        context = _verified(plugin, f"{subject}, which has no make_context and is not an IContext")
        context.prepare(conf)
        return context


def _verified(context: object, complaint: str) -> IContext:
    try:
        verifyObject(IContext, context, tentative=True)
    except Invalid as error:
        raise ConfigError(f"{complaint}: {error}") from None
    return cast(IContext, context)

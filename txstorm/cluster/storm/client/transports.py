"""Whether a topology's transport will do on a cluster."""

from txstorm.config import KEYS
from txstorm.errors import ConfigError
from txstorm.interfaces import Security
from txstorm.topology.layout import Layout
from txstorm.transport.declarations import check_security, provided_by
from txstorm.transport.factory import make_trial_context
from txstorm.transport.loading import is_netty

_KEY = KEYS["transport"]
_STORMS_NETTY = "org.apache.storm.messaging.netty.Context"


def check_transport(layout: Layout, authenticated: bool) -> list[str]:
    """Raise `ConfigError` if Python workers would refuse it. Return any warnings."""
    name = layout.settings.transport
    if is_netty(name) or not layout.python_components:
        return []
    try:
        context = make_trial_context(layout.conf)
    except Exception as error:  # Its package, or what that needs, may be only on the nodes.
        return [
            f"the transport is not checked until the workers start, because it fails here: {error}"
        ]
    if authenticated and Security.AUTHENTICATION not in provided_by(context):
        raise ConfigError(
            f"workers on a cluster authenticate each other, but the transport {name} does not "
            "declare that it provides Security.AUTHENTICATION: use one that does, such as netty"
        )
    check_security(context, layout.settings)
    return []


def name_for_jvms(layout: Layout) -> dict[str, str]:
    """The setting to add, if any. A JVM worker takes the transport's name as a Java class's."""
    name = layout.conf.get(_KEY)
    if name is None or ("." in name and not name.startswith("txstorm.")):
        return {}
    if not is_netty(name):
        raise ConfigError(f"{_KEY} is {name!r}, which JVM workers do not have: remove it")
    return {_KEY: _STORMS_NETTY}

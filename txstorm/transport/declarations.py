"""Holds a configuration to what its transport declares, in `IDeclaringContext`."""

from collections.abc import Mapping
from typing import Any

from txstorm.config import KEYS, TRANSPORT_PREFIX, Settings
from txstorm.errors import ConfigError
from txstorm.interfaces import Security
from txstorm.mistakes import ErrorCollector, closest
from txstorm.transport.loading import dotted_name, installed_transports, is_netty
from txstorm.transport.options import TransportOptions, fields_by_key, prefix_of


def provided_by(context: object) -> Security:
    provides = getattr(context, "provides", Security.NONE)
    if not isinstance(provides, Security):
        raise ConfigError(
            f"a context's `provides` is {provides!r}: use flags of txstorm.interfaces.Security"
        )
    return provides


def options_type_of(context: object) -> type[TransportOptions] | None:
    found = getattr(context, "options_type", None)
    if found is not None and not (isinstance(found, type) and issubclass(found, TransportOptions)):
        raise ConfigError(
            f"a context's `options_type` is {found!r}: use a subclass of TransportOptions"
        )
    return found


def check_security(context: object, settings: Settings) -> None:
    """Raise `ConfigError` if the settings ask for security that the context does not declare."""
    errors = ErrorCollector()
    for setting, needed in ("authentication", Security.AUTHENTICATION), ("tls", Security.TLS):
        if getattr(settings, setting) and needed not in provided_by(context):
            errors.add(
                ConfigError(
                    f"{KEYS[setting]} is on, but the transport {settings.transport} does not "
                    f"declare that it provides Security.{needed.name}: use one that does, such as "
                    "netty, or turn that off"
                )
            )
    errors.raise_any()


def check_own_keys(context: object, conf: Mapping[str, Any], chosen: str) -> None:
    """Raise `ConfigError` for a key under `txstorm.transport.` that is wrong, or is nobody's."""
    others = [key for key in conf if key.startswith(TRANSPORT_PREFIX)]
    known: list[str] = []
    if options_type := options_type_of(context):
        options_type.from_conf(conf)
        others = [key for key in others if not key.startswith(prefix_of(options_type))]
        known += fields_by_key(options_type)
    errors = ErrorCollector()
    for key in others:
        name = key.removeprefix(TRANSPORT_PREFIX).partition(".")[0]
        # One storm.yaml may serve several transports. Each checks its keys when it is chosen.
        if not _is_another(name, chosen):
            near = closest(key, known, cutoff=0)
            advice = f"did you mean {near}?" if near else "the transport in use declares no keys"
            errors.add(ConfigError(f"{key!r} is not a setting: {advice}"))
    errors.raise_any()


def _is_another(name: str, chosen: str) -> bool:
    """Whether `name` is that of an installed transport, other than the `chosen` one."""
    if name == chosen or (is_netty(name) and is_netty(chosen)):
        return False
    return any(dotted_name(each) != chosen for each in installed_transports(name))

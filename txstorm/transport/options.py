"""The keys that a transport declares for itself."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import msgspec

from txstorm.config import TRANSPORT_PREFIX, convert_conf, sources_of
from txstorm.errors import ConfigError
from txstorm.mistakes import ErrorCollector, closest
from txstorm.secret_sources import read_secrets


class TransportOptions(msgspec.Struct):
    """Subclass this with a typed field for each key, and name it as a context's `options_type`.

    The field `socket_folder` is the key `txstorm.transport.NAME.socket.folder`. A field with no
    default is required. A key that ends in `.password` is a secret: txstorm never shows it, and
    reads it from a file or a variable if the key is given with `.file` or `.env` added.
    """

    transport: ClassVar[str]
    """The NAME in the keys. Give the transport's entry point the same one."""

    @classmethod
    def from_conf(cls, conf: Mapping[str, Any]) -> Self:
        """Raise `ConfigError` for each of these keys that is unknown, missing or wrong."""
        fields, errors = fields_by_key(cls), ErrorCollector()
        known = [*fields, *sources_of(fields)]
        for key in sorted(conf.keys() - known, key=str):
            if f"{key}.".startswith(prefix_of(cls)):
                near = closest(key, known, cutoff=0)
                advice = f"did you mean {near}?" if near else "remove it"
                errors.add(ConfigError(f"{key!r} is not a setting: {advice}"))
        return convert_conf({**conf, **read_secrets(fields, conf)}, cls, fields, errors)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.transport}>"  # Keeps passwords out of logs.


def prefix_of(options_type: type[TransportOptions]) -> str:
    if not isinstance(getattr(options_type, "transport", None), str):
        raise ConfigError(f"set {options_type.__qualname__}.transport to the transport's name")
    return f"{TRANSPORT_PREFIX}{options_type.transport}."


def fields_by_key(options_type: type[TransportOptions]) -> dict[str, msgspec.structs.FieldInfo]:
    return {
        prefix_of(options_type) + field.encode_name.replace("_", "."): field
        for field in msgspec.structs.fields(options_type)
    }

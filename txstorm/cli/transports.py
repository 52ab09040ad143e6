"""`txstorm transports`."""

import msgspec
from twisted.python import usage

from txstorm.config import is_secret
from txstorm.interfaces import Security
from txstorm.transport.declarations import options_type_of, provided_by
from txstorm.transport.loading import dotted_name, find_plugin, installed_transports, maker_of
from txstorm.transport.options import fields_by_key
from txstorm.wording import printable


class Options(usage.Options):
    synopsis = ""
    longdesc = "Lists the names that storm.messaging.transport can be, and what each declares."

    def execute(self) -> int:
        for each in installed_transports():
            package = f", from {each.dist.name} {each.dist.version}" if each.dist else ""
            print(printable(f"{each.name}: {dotted_name(each)}{package}"))
            try:
                lines = _declarations(each.name)
            except Exception as error:  # One broken package must not hide the rest.
                lines = [str(error)]
            for line in lines:
                print(f"  {printable(line)}")
        return 0


def _declarations(name: str) -> list[str]:
    plugin = find_plugin(name)
    if maker_of(plugin):
        return ["declares nothing until it has made a context"]
    provides = [str(each.name).lower() for each in Security if each in provided_by(plugin)]
    lines = [f"provides {', '.join(provides) or 'no security'}"]
    if options_type := options_type_of(plugin):
        lines += [
            f"{key} ({_default(key, its)})" for key, its in fields_by_key(options_type).items()
        ]
    return lines


def _default(key: str, field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return "required"
    if is_secret(key):
        return "secret"
    value = field.default_factory() if callable(field.default_factory) else field.default
    return f"default {msgspec.json.encode(value, enc_hook=str).decode()}"

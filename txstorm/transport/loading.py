"""Finds a transport by its name, and gets a context from it."""

from collections.abc import Mapping
from inspect import getattr_static, isroutine
from typing import TYPE_CHECKING, Any, cast

from twisted.python.reflect import ObjectNotFound, namedAny
from zope.interface import Invalid
from zope.interface.verify import verifyObject

from txstorm.config import KEYS, Settings, with_storm_spellings
from txstorm.errors import ConfigError
from txstorm.interfaces import IContext
from txstorm.mistakes import suggest
from txstorm.secret_sources import with_secrets

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "txstorm.transports"

# No package can take these names, and finding them reads no package's metadata.
_FIXED_NAMES = {
    f"{package}.messaging.{plugin}.Context": f"txstorm.plugins.{plugin}.Context"
    for package in ("org.apache.storm", "backtype.storm")
    for plugin in ("netty", "local")
} | {
    "backtype.storm.messaging.zmq": "txstorm.plugins.zeromq.Context",
    "netty": "txstorm.plugins.netty.Context",
}
_MAKERS = "make_context", "makeContext"


def dotted_name(entry_point: "EntryPoint") -> str:
    return entry_point.value.replace(":", ".")


def is_netty(name: str) -> bool:
    return _FIXED_NAMES.get(name, name) == _FIXED_NAMES["netty"]


def installed_transports(name: str | None = None) -> list["EntryPoint"]:
    """The entry points of all transports, or of those called `name`."""
    from importlib.metadata import entry_points  # Most workers never need it.

    found = [
        each
        for each in entry_points(group=GROUP)
        if name in (None, each.name) and _FIXED_NAMES.get(each.name) in (None, dotted_name(each))
    ]
    return sorted(found, key=lambda each: (each.name, each.value))


def find_plugin(name: str) -> Any:
    """Import what an entry point's name, a dotted name or one of Storm's stands for."""
    dotted = _FIXED_NAMES.get(name, name)
    found = [] if "." in dotted else installed_transports(name)
    if len(choices := sorted(set(map(dotted_name, found)))) > 1:
        raise ConfigError(
            f"{_subject(name)}, which several packages claim: write {' or '.join(choices)}"
        )
    is_module = not found and "." not in dotted
    try:
        plugin = found[0].load() if found else namedAny(dotted)
    except (Exception, SystemExit) as error:
        advice = ""
        if is_module:
            advice = _list_installed(name)
        elif isinstance(error, ObjectNotFound):
            advice = ": install its package, or put its folder on PYTHONPATH"
        raise ConfigError(_cannot_load(name, error) + advice) from error
    if is_module and not maker_of(plugin):  # Such as `zmq`.
        raise ConfigError(
            f"{_subject(name)}, which is a module with no make_context{_list_installed(name)}"
        )
    if isroutine(plugin):
        raise ConfigError(
            f"{_subject(name)}, which is a function: name the class or module that has make_context"
        )
    return plugin


def prepare_context(conf: Mapping[str, Any]) -> IContext:
    """Return a prepared context, which may lack the security that `conf` asks for."""
    name = Settings.from_conf(conf).transport
    # Even a transport with no base class gets each secret itself, and each key as Storm spells it.
    conf = with_storm_spellings(with_secrets(conf))
    plugin = find_plugin(name)
    maker = maker_of(plugin)
    if isinstance(plugin, type) and not (maker and _is_static(plugin, maker)):
        try:
            plugin = plugin()
        except Exception as error:
            raise ConfigError(_cannot_load(name, error)) from error

    if maker:
        made = getattr(plugin, maker)(conf)
        return _verified(made, f"{_subject(name)}, whose {maker} did not return an IContext")
    complaint = f"{_subject(name)}, which has no make_context and is not an IContext"
    context = _verified(plugin, complaint)
    context.prepare(conf)
    return context


def maker_of(plugin: Any) -> str | None:
    """The name of the function by which `plugin` makes contexts, unless it is one itself."""
    if IContext.implementedBy(plugin) if isinstance(plugin, type) else IContext.providedBy(plugin):
        return None
    return next((maker for maker in _MAKERS if hasattr(plugin, maker)), None)


def _is_static(plugin: type, maker: str) -> bool:
    return isinstance(getattr_static(plugin, maker), staticmethod | classmethod)


def _verified(context: object, complaint: str) -> IContext:
    try:
        verifyObject(IContext, context, tentative=True)
    except Invalid as error:
        raise ConfigError(f"{complaint}: {error}") from None
    return cast(IContext, context)


def _subject(name: str) -> str:
    return f"{KEYS['transport']} is {name!r}"


def _list_installed(name: str) -> str:
    names = dict.fromkeys(each.name for each in installed_transports())
    return f". Those installed are {', '.join(names)}: {suggest(name, names)}"


def _cannot_load(name: str, error: BaseException) -> str:
    return f"{_subject(name)}, which cannot be loaded: {type(error).__name__}: {error}"

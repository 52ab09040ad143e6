"""Settings that JVM workers would read differently from Python's, with nothing to show it."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from txstorm.config import COMPONENT_KEYS, KEYS
from txstorm.errors import ConfigError
from txstorm.topology.kryo import REGISTER, make_kryo, read_registrations, registered_classes
from txstorm.topology.layout import ComponentLayout, Layout

_TASKS, _MOST_TASKS = KEYS["tasks"], KEYS["max_task_parallelism"]
# A JVM's executor takes the other keys from the topology, whatever its component says.
_IGNORED_BY_JAVA = COMPONENT_KEYS - {
    *(_TASKS, _MOST_TASKS, KEYS["max_spout_pending"], KEYS["tick_interval"], KEYS["debug"])
}
# Each would change the bytes of every tuple.
_STORMS_OWN = {
    "topology.kryo.factory": "org.apache.storm.serialization.DefaultKryoFactory",
    "topology.tuple.serializer": "org.apache.storm.serialization.types.ListDelegateSerializer",
}
_SKIP_MISSING = "topology.skip.missing.kryo.registrations"


def settle_java_conf(
    component: ComponentLayout, declared: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """A Java component's own settings: what its class `declared`, under what its spec has."""
    if ignored := sorted(given.keys() & _IGNORED_BY_JAVA):
        raise ConfigError(
            f"a JVM worker ignores {', '.join(ignored)} in the config of {component.name!r}: "
            "remove it, or set it for the whole topology"
        )
    conf = {**declared, **given}
    # The workers number the tasks from the topology's file alone, and Nimbus must agree.
    tasks = len(component.tasks)
    wanted = conf.get(_TASKS) or tasks
    if min(wanted, conf.get(_MOST_TASKS) or wanted) != tasks:
        asked = {key: declared[key] for key in (_TASKS, _MOST_TASKS) if key in declared}
        if asked.keys() - given.keys():
            raise ConfigError(
                f"the class of {component.name!r} sets {asked}, which changes its number of "
                "tasks: put that in the spec's config too"
            )
    if REGISTER in declared:
        pairs = [*read_registrations(declared[REGISTER]), *read_registrations(given.get(REGISTER))]
        conf[REGISTER] = [{name: serializer} if serializer else name for name, serializer in pairs]
    component.conf |= conf
    return conf


def ackers_timeout(layout: Layout) -> int | None:
    """What the topology's timeout must be raised to, if a Python spout has a longer one.

    A JVM's acker forgets a tree by the topology's timeout, and the spout then gets no ack.
    """
    settings = layout.settings
    if not settings.message_timeouts:
        return None
    for spout in layout.spouts:
        if not spout.settings.message_timeouts:
            raise ConfigError(
                f"JVM ackers would forget the slow tuples of {spout.name!r}: set "
                f"{KEYS['message_timeouts']} for the whole topology, or give the spout a long "
                f"{KEYS['message_timeout']}"
            )
    longest = max(spout.settings.message_timeout or 0 for spout in layout.spouts)
    return ceil(longest) if longest > settings.tuple_timeout else None


def check_serialization(layout: Layout) -> None:
    """Refuse what would make Python misread a JVM's tuples, or a JVM Python's."""
    for key, needed in _STORMS_OWN.items():
        if layout.conf.get(key) not in (None, needed):
            raise ConfigError(
                f"{key} is {layout.conf[key]}, whose tuples Python workers cannot read: "
                f"set it to {needed} for this topology"
            )
    kryo, classes = make_kryo(layout), registered_classes(layout)
    with_codec = {codec.java_class for codec in layout.kryo_codecs}
    for name, serializer in classes.items():
        if serializer and kryo.is_built_in(name) and name not in with_codec:
            raise ConfigError(
                f"{REGISTER} gives {name} another serializer, but Python workers keep Storm's: "
                "remove that entry"
            )
    doubtful = sorted(classes.keys() - with_codec)
    if (
        layout.conf.get(_SKIP_MISSING)
        and doubtful
        and any(c.id is None for c in layout.kryo_codecs)
    ):
        raise ConfigError(
            f"with {_SKIP_MISSING}, the codecs' ids depend on whether the nodes have "
            f"{doubtful[0]}: turn it off, or give each Codec its id"
        )

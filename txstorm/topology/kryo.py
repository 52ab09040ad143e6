"""The Kryo that a topology's JVM workers have, as far as its settings tell."""

from collections.abc import Iterator, Mapping

from txstorm.errors import ConfigError
from txstorm.topology.layout import Layout
from txstorm.wire.kryo import Kryo

REGISTER = "topology.kryo.register"


def make_kryo(layout: Layout, max_decompressed_bytes: int = 0) -> Kryo:
    """By default it reads no compressed tuple, since a worker must learn the plain one's size."""
    classes = registered_classes(layout)
    return Kryo(
        layout.settings.storm_version,
        layout.kryo_codecs,
        registered=classes if classes or layout.java_components else None,
        max_decompressed_bytes=max_decompressed_bytes,
    )


def registered_classes(layout: Layout) -> dict[str, str | None]:
    """Each class and its serializer. Like Nimbus, this adds the components' to the topology's."""
    confs = [*(component.conf for component in layout.user_components), layout.conf]
    return dict(pair for conf in confs for pair in read_registrations(conf.get(REGISTER)))


def read_registrations(listed: object) -> Iterator[tuple[str, str | None]]:
    """Users write a list of names and mappings, which Nimbus makes into one mapping."""
    if listed is None:
        return
    for entry in listed if isinstance(listed, list | tuple) else [listed]:
        for name, serializer in entry.items() if isinstance(entry, Mapping) else [(entry, None)]:
            if not isinstance(name, str) or not isinstance(serializer, str | None):
                raise ConfigError(
                    f"{REGISTER} is {listed!r}: list each class's name, or a mapping from that to "
                    "the name of its serializer"
                )
            yield name, serializer

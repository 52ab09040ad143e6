"""A topology's values are all packed one way or all the other: natively, or by Kryo."""

from collections.abc import Iterator

from txstorm.topology.layout import Layout
from txstorm.wire.native.packing import is_built_in


def unused_codecs(layout: Layout) -> Iterator[str]:
    """Only warnings, since the same file may also be run with the other protocol."""
    if layout.has_jvms:
        registered = {codec.python_type for codec in layout.kryo_codecs}
        for each in layout.value_types:
            if each.cls not in registered:
                yield (
                    f"the value type {each.name} will not be used, and a tuple that holds one will "
                    "be refused: beside Java, a class needs a Codec in kryo_codecs"
                )
        return
    listed = {each.cls for each in layout.value_types}
    for codec in layout.kryo_codecs:
        name = codec.python_type.__name__
        advice = (
            f": to send a {name}, list ValueType({name}, encode=..., decode=...) in value_types"
        )
        is_sent = codec.python_type in listed or is_built_in(codec.python_type)
        yield (
            f"the Kryo codec for {codec.java_class} will not be used, since no worker is a JVM"
            + ("" if is_sent else advice)
        )

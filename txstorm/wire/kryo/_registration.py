"""Gives each codec the id that its Java class has in a JVM worker. No names travel.

Storm registers its own classes, and then those in `topology.kryo.register` in order of name. So a
class's id depends on every class in that list, whether or not Python has a codec for it.
"""

from collections.abc import Collection, Iterable

from txstorm.wire.kryo._codec import Codec
from txstorm.wire.kryo._detached import DETACHED_TUPLE
from txstorm.wire.kryo._dialect import STORM_3_CLASSES, Dialect
from txstorm.wire.kryo._errors import KryoError
from txstorm.wire.kryo._writing import KINDS

_LARGEST_ID = 2**31 - 3  # Its tag must fit Java's int.

# Kryo knows these as the primitives that they wrap.
_WRAPPERS = "Integer", "Float", "Boolean", "Byte", "Character", "Short", "Long", "Double"
_JDK_CLASSES = {f"java.lang.{name}" for name in (*_WRAPPERS, "String")} | {
    *("[B", "java.math.BigInteger", "java.util.ArrayList", "java.util.HashMap", "java.util.HashSet")
}
_STORM_PACKAGES = "org.apache.storm.", "backtype.storm.", "storm.trident."


def is_built_in(dialect: Dialect, java_class: str) -> bool:
    """Whether Storm has registered the class already, so that listing it takes no new id."""
    return java_class in _JDK_CLASSES or _storms_id(dialect, java_class) is not None


def register(dialect: Dialect, codecs: Iterable[Codec], listed: Collection[str] | None) -> None:
    """With no `listed` classes, those of the codecs that have no id stand for them."""
    codecs = sorted(codecs, key=lambda codec: _java_order(codec.java_class))
    if listed is None:
        listed = [codec.java_class for codec in codecs if codec.id is None]
    added = sorted({name for name in listed if not is_built_in(dialect, name)}, key=_java_order)
    dialect.listed_classes = added
    ids = {name: class_id for class_id, name in enumerate(added, len(dialect.storm_classes()))}
    if dialect.release >= (3, 0) and DETACHED_TUPLE.java_class not in {
        c.java_class for c in codecs
    }:
        codecs.append(DETACHED_TUPLE)
    for codec in codecs:
        class_id = codec.id
        if class_id is None:
            class_id = ids.get(codec.java_class) or _storms_id(dialect, codec.java_class)
        if class_id is None:
            raise KryoError(
                f"{codec.java_class} has a Codec, but gets no id from topology.kryo.register: "
                "list it there, or give the Codec the id that Java registers it with"
            )
        _add(dialect, codec, class_id)


def _add(dialect: Dialect, codec: Codec, class_id: int) -> None:
    kind = class_id - dialect.shift
    if any(other.java_class == codec.java_class for other in dialect.codecs.values()):
        raise KryoError(f"{codec.java_class} has two codecs")
    if codec.python_type in KINDS or codec.python_type in dialect.codec_kinds:
        raise KryoError(
            f"the Codec for {codec.java_class} needs a Python type of its own: "
            f"{codec.python_type.__qualname__} stands for another Java class"
        )
    taken = {*map(dialect.id_of, KINDS.values()), *range(dialect.id_of(KINDS[bytes]))}
    # On Storm 2, a topology's own classes had these ids.
    taken |= {n for n, name in enumerate(dialect.storm_classes()) if name in STORM_3_CLASSES} - {
        _storms_id(dialect, codec.java_class)
    }
    if class_id in taken or kind in dialect.codecs or not 0 <= class_id <= _LARGEST_ID:
        raise KryoError(
            f"the Codec for {codec.java_class} cannot have id {class_id}, which is taken or "
            f"out of range in Storm {dialect.storm}"
        )
    dialect.codecs[kind] = codec
    dialect.codec_kinds[codec.python_type] = kind


def _storms_id(dialect: Dialect, java_class: str) -> int | None:
    classes, name = dialect.storm_classes(), java_class.replace("$", ".").rpartition(".")[2]
    return (
        classes.index(name) if java_class.startswith(_STORM_PACKAGES) and name in classes else None
    )


def _java_order(name: str) -> bytes:
    return name.encode("utf-16-be")

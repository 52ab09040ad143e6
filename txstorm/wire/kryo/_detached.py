"""Storm 3's `DetachedTuple`. Kryo writes an object's fields in order of their Java names."""

from txstorm.wire import java
from txstorm.wire.kryo._codec import Codec, Reader, Writer
from txstorm.wire.kryo._writing import KINDS

_ARRAY_LIST = KINDS[list] + 2  # Its tag.


def _write(writer: Writer, tup: java.DetachedTuple) -> None:
    # The field is declared as a List<String>, so its items come with no class.
    writer.write_byte(_ARRAY_LIST)
    writer._output.flagged_size(False, len(tup.fields) + 1)
    for text in *tup.fields, tup.component, tup.stream:
        writer.write_string(text)
    writer.write_var_int(tup.task, False)
    writer.write_object(list(tup.values))


def _read(reader: Reader) -> java.DetachedTuple:
    source = reader._source
    if source.byte() != _ARRAY_LIST or (first := source.byte()) & 0x80:
        raise source.error("the fields of a DetachedTuple are not a list of names")
    names = [reader.read_string() or "" for _ in range(source.flagged_size(first) - 1)]
    component, stream = reader.read_string() or "", reader.read_string() or ""
    task, values = reader.read_var_int(False), reader.read_object()
    if type(values) is not list:
        raise source.error("the values of a DetachedTuple are not a list")
    return java.DetachedTuple(component, task, stream, names, values)


DETACHED_TUPLE = Codec("org.apache.storm.tuple.DetachedTuple", java.DetachedTuple, _write, _read)

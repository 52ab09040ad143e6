"""How users add a Java class of their own."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import index
from typing import Any

from txstorm.wire import java
from txstorm.wire.kryo._errors import KryoError
from txstorm.wire.kryo._input import Input
from txstorm.wire.kryo._layouts import FLOAT32, INT8, INT16, INT32, UINT16
from txstorm.wire.kryo._output import Output
from txstorm.wire.kryo._reading import read_object
from txstorm.wire.kryo._writing import write_object


class Writer:
    """What a codec writes to. Each method matches its namesake on Kryo's `Output`."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def write_boolean(self, value: bool) -> None:
        self._output.byte(bool(value))

    def write_byte(self, value: int) -> None:
        self._output.fixed(INT8, value)

    def write_short(self, value: int) -> None:
        self._output.fixed(INT16, value)

    def write_char(self, value: int) -> None:
        self._output.fixed(UINT16, value)

    def write_int(self, value: int) -> None:
        self._output.fixed(INT32, value)

    def write_long(self, value: int) -> None:
        self._output.int64(index(value))

    def write_float(self, value: float) -> None:
        self._output.fixed(FLOAT32, value)

    def write_double(self, value: float) -> None:
        self._output.float64(value)

    def write_var_int(self, value: int, optimize_positive: bool) -> None:
        if optimize_positive:
            self._output.varlong(java.Integer(value) % 2**32)
        else:
            self._output.signed_varlong(java.Integer(value))

    def write_var_long(self, value: int, optimize_positive: bool) -> None:
        if not -(2**63) <= index(value) < 2**63:
            raise ValueError("a Java long has 64 bits")
        if optimize_positive:
            self._output.varlong(value % 2**64)
        else:
            self._output.signed_varlong(value)

    def write_string(self, value: str | None) -> None:
        self._output.string(None if value is None else str.__str__(value))

    def write_bytes(self, value: bytes) -> None:
        """The bytes alone, with no length."""
        self._output.raw(bytes(memoryview(value)))

    def write_object(self, value: object) -> None:
        """Any value that a tuple may hold, as `kryo.writeClassAndObject` writes it."""
        write_object(self._output, value)


class Reader:
    """What a codec reads from. Each method matches its namesake on Kryo's `Input`."""

    def __init__(self, source: Input) -> None:
        self._source = source

    def read_boolean(self) -> bool:
        return self._source.boolean()

    def read_byte(self) -> int:
        return int(self._source.fixed(INT8))

    def read_short(self) -> int:
        return int(self._source.fixed(INT16))

    def read_char(self) -> int:
        return int(self._source.fixed(UINT16))

    def read_int(self) -> int:
        return int(self._source.fixed(INT32))

    def read_long(self) -> int:
        return self._source.int64()

    def read_float(self) -> float:
        return float(self._source.fixed(FLOAT32))

    def read_double(self) -> float:
        return self._source.float64()

    def read_var_int(self, optimize_positive: bool) -> int:
        return self._source.varint() if optimize_positive else self._source.signed_varint()

    def read_var_long(self, optimize_positive: bool) -> int:
        if not optimize_positive:
            return self._source.signed_varlong()
        bits = self._source.varlong()
        return bits - 2**64 if bits >= 2**63 else bits

    def read_string(self) -> str | None:
        return self._source.string()

    def read_bytes(self, count: int) -> bytes:
        return self._source.raw(count)

    def read_object(self) -> Any:
        """What `kryo.writeClassAndObject` wrote."""
        return read_object(self._source)


@dataclass(frozen=True)
class Codec:
    """The Python twin of the Kryo serializer that Storm uses for one Java class.

    `write(writer, value)` and `read(reader)` handle the body, and never see a null. With no `id`,
    the class has the one that Storm gives it by its place in `topology.kryo.register`.
    """

    java_class: str
    python_type: type
    write: Callable[[Writer, Any], object]
    read: Callable[[Reader], Any]
    id: int | None = None

    def write_body(self, output: Output, value: object) -> None:
        try:
            self.write(Writer(output), value)
        except KryoError:
            raise
        except Exception as error:
            raise KryoError(f"the Codec for {self.java_class} cannot write: {error!r}") from error

    def read_body(self, source: Input) -> Any:
        try:
            return self.read(Reader(source))
        except KryoError:
            raise
        except Exception as error:
            raise source.error(f"the Codec for {self.java_class} cannot read: {error!r}") from error

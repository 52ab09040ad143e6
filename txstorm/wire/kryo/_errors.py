from txstorm.errors import TxStormError


class KryoError(TxStormError, ValueError):
    """Bytes that cannot be read as Kryo, or a value that cannot be written as it."""


def refuse_values(values: object) -> KryoError:
    return KryoError(f"a tuple's values are a list, not a {type(values).__qualname__}")


def refuse_numbers() -> KryoError:
    return KryoError("task and stream are signed 32-bit ints, and anchors a dict of 64-bit ones")

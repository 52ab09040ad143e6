from txstorm.errors import TxStormError


class KryoError(TxStormError, ValueError):
    """Bytes that cannot be read as Kryo, or a value that cannot be written as it."""

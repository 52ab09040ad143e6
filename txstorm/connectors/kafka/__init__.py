"""A source that reads Kafka's topics, and a sink that writes to one, each exactly once."""

from txstorm.errors import ConfigError

try:
    import confluent_kafka  # noqa: F401
except ImportError as error:
    raise ConfigError(
        f"Kafka's connectors need the kafka extra ({error}): pip install 'txstorm[kafka]'"
    ) from None

from txstorm.connectors.kafka.sink import KafkaSink
from txstorm.connectors.kafka.source import KafkaSource

__all__ = ["KafkaSink", "KafkaSource"]

"""What the source and the sink share: their options for reaching Kafka, and its errors."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from txstorm.connectors.components import Connector, Setting
from txstorm.connectors.options import check_number
from txstorm.errors import ConnectorError, TopologyError

WARNING_INTERVAL = 10

_SECRET = re.compile(r"password|passphrase|secret|\.pem$|\.config$")
_TOPIC = re.compile(r"[\w.-]{1,249}", re.ASCII)
_DEFAULTS = {
    "client.id": "txstorm",
    "log_level": 0,  # librdkafka would write to stderr. Its errors come to `_note_error` instead.
}
_CONSUMER_DEFAULTS = {"session.timeout.ms": 6000}  # `close` waits this long for a lost broker.
_RESERVED = {
    "auto.offset.reset": "use the options start and fail_on_data_loss",
    "bootstrap.servers": "use the option servers",
    "enable.auto.commit": "offsets are committed with each checkpoint",
    "enable.idempotence": "transactions need it",
    "enable.partition.eof": "the source needs it",
    "group.id": "use the source's option group",
    "transactional.id": "use the sink's option prefix",
}
# A group or a partition is moving between brokers, or is new. librdkafka asks again by itself when
# it fetches or produces, but not when it looks up an offset.
_MOVING = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError._WAIT_COORD,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
)

T = TypeVar("T")


class KafkaConnector(Connector):
    servers: Any = None
    """The brokers to ask first, such as "a:9092,b:9092", or a list of them."""
    properties: Any = {}
    """librdkafka's own settings, such as "security.protocol". Each value may be a `Setting`."""
    timeout: float = 30
    """How many seconds to wait for Kafka to answer."""

    _last_error: KafkaError | None = None
    _quiet_until = 0.0

    @classmethod
    def settings(cls, conf: Mapping[str, Any]) -> dict[str, Any]:
        settings = super().settings(conf)
        properties = settings.get("properties", cls.properties)
        if not isinstance(properties, Mapping):
            raise TopologyError('properties must be a dict, such as {"security.protocol": "SSL"}')
        settings["properties"] = {
            key: value.read(conf) if isinstance(value, Setting) else value
            for key, value in properties.items()
        }
        return settings

    def identify(self) -> dict[str, str]:
        if not self.servers or not isinstance(self.servers, str | list | tuple):
            raise TopologyError('servers must name a broker, as in servers="localhost:9092"')
        if "@" in self._servers:
            raise TopologyError("servers cannot hold a login: give that in properties")
        for key in self.properties.keys() & _RESERVED.keys():
            raise TopologyError(f"properties cannot set {key}: {_RESERVED[key]}")
        check_number("timeout", self.timeout, 1, whole=False)
        return super().identify()

    @property
    def _servers(self) -> str:
        return self.servers if isinstance(self.servers, str) else ",".join(self.servers)

    def _config(self, defaults: Mapping[str, Any] = {}) -> dict[str, Any]:
        ours = {"bootstrap.servers": self._servers, "error_cb": self._note_error}
        return {**_DEFAULTS, **ours, **defaults, **self.properties}

    def _make_consumer(self, group: str, defaults: Mapping[str, Any]) -> Consumer:
        config = self._config({**_CONSUMER_DEFAULTS, **defaults})
        return Consumer({**config, "group.id": group, "enable.auto.commit": False})

    @cached_property
    def _admin(self) -> AdminClient:
        return AdminClient(self._config())

    def _result(self, future: "Future[T]") -> T:
        """Wait for an answer to `_admin`. A login that is refused is not worth the wait."""
        while not wait([future], 0.05).done:
            self._admin.poll(0)
            if self._last_error and self._last_error.code() == KafkaError._AUTHENTICATION:
                raise KafkaException(self._last_error)
        self._last_error = self._last_error if future.exception() else None
        return future.result()

    def _look_up(self, ask: Callable[[], T]) -> T:
        """Ask for an offset until a broker is in charge of it, for up to `timeout`."""
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                return ask()
            except KafkaException as error:
                if code_of(error) not in _MOVING or time.monotonic() >= deadline:
                    raise
            time.sleep(0.1)

    def _committed(self, consumer: Consumer, topic: str, number: int) -> TopicPartition:
        """The offset of the consumer's group in one partition."""

        def ask() -> TopicPartition:
            [found] = consumer.committed([TopicPartition(topic, number)], self.timeout)
            if found.error:
                raise KafkaException(found.error)
            return found

        return self._look_up(ask)

    @contextmanager
    def _trying_to(self, doing: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            cause = self._explain(error.args[0])
            if self._last_error is not None and code_of(error) in _VAGUE:
                cause = f"{cause}, after {self._explain(self._last_error)}"
            raise ConnectorError(f"cannot {doing}, on Kafka at {self._servers}: {cause}") from None

    def _explain(self, error: KafkaError) -> str:
        text = error.str()
        for key, value in self.properties.items():
            if value and _SECRET.search(key):
                text = text.replace(str(value), "***")
        return text

    def _note_error(self, error: KafkaError) -> None:
        """librdkafka goes on trying by itself."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # Each broker's own error says more.
            self._last_error = error
            self._warn(self._explain(error))

    def _warn(self, text: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + WARNING_INTERVAL
            self.logger.warning("Kafka at %s: %s", self._servers, text)

    def cleanup(self) -> None:
        vars(self).pop("_admin", None)  # It refers to us, so it would wait for the collector.


_VAGUE = KafkaError._TIMED_OUT, KafkaError._TRANSPORT


def code_of(error: BaseException | None) -> int | None:
    return error.args[0].code() if isinstance(error, KafkaException) else None


def check_topic(name: object) -> str:
    if not isinstance(name, str) or not _TOPIC.fullmatch(name):
        raise TopologyError(
            f"topic is {name!r}: give a name of letters, digits, dots, hyphens and underscores"
        )
    return name

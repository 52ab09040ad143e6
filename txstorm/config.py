"""The configuration keys that txstorm reads, with their defaults and checks."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from math import inf
from typing import Annotated, Any, Self, TypeVar

import msgspec
from msgspec import Meta, inspect
from msgspec.structs import FieldInfo

from txstorm.errors import ConfigError
from txstorm.mistakes import ErrorCollector, closest

KIB = 1024
MIB = 1024 * KIB
STORM_TIMEOUT = 30  # Storm's own default for topology.message.timeout.secs.
S3_ENDPOINT = r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./-]*)?"

TRANSPORT_PREFIX = "txstorm.transport."  # What follows is for a transport to declare.

_Struct = TypeVar("_Struct", bound=msgspec.Struct)

Count = Annotated[int, Meta(ge=0, lt=2**31)]
Size = Annotated[int, Meta(ge=1, lt=2**31)]
Port = Annotated[int, Meta(ge=0, lt=2**16)]
Seconds = Annotated[float, Meta(gt=0, lt=2**31)]

WAIT_STRATEGIES = {
    "block": "block",
    "sleep": "sleep",
    "spin": "spin",
    "yield": "yield",
    "com.lmax.disruptor.BlockingWaitStrategy": "block",
    "com.lmax.disruptor.BusySpinWaitStrategy": "spin",
    "com.lmax.disruptor.LiteBlockingWaitStrategy": "block",
    "com.lmax.disruptor.SleepingWaitStrategy": "sleep",
    "com.lmax.disruptor.TimeoutBlockingWaitStrategy": "block",
    "com.lmax.disruptor.YieldingWaitStrategy": "yield",
}


def _key(name: str, default: object) -> Any:
    return msgspec.field(name=name, default=default)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A checked view of a configuration. docs/reference/settings.md explains each key."""

    transport: str = _key("storm.messaging.transport", "txstorm.plugins.netty.Context")
    bind_host: Annotated[str, Meta(min_length=1)] = _key("txstorm.messaging.bind.host", "127.0.0.1")
    bind_port: Annotated[int, Meta(ge=1, lt=2**16)] | None = _key(
        "txstorm.messaging.bind.port", None
    )
    insecure: bool = _key("txstorm.messaging.insecure", False)
    max_frame_bytes: Annotated[int, Meta(ge=64 * KIB, lt=2**31)] = _key(
        "txstorm.messaging.max.frame.bytes", 64 * MIB
    )
    handshake_timeout: Seconds = _key("txstorm.messaging.handshake.timeout.secs", 10.0)
    stall_timeout: Seconds = _key("txstorm.messaging.stall.timeout.secs", 120.0)
    close_idle: bool = _key("txstorm.messaging.close.idle", False)
    max_unproven: Size = _key("txstorm.messaging.max.unproven.links", 128)
    receivers: Annotated[int, Meta(ge=1, le=256)] = _key("topology.worker.receiver.thread.count", 1)

    authentication: bool = _key("storm.messaging.netty.authentication", False)
    secret: str = _key("storm.zookeeper.topology.auth.payload", "")
    batch_bytes: Size = _key("storm.messaging.netty.transfer.batch.size", 256 * KIB)
    socket_buffer_bytes: Size = _key("storm.messaging.netty.buffer_size", 5 * MIB)
    low_watermark: Count = _key("storm.messaging.netty.buffer.low.watermark", 8 * MIB)
    high_watermark: Size = _key("storm.messaging.netty.buffer.high.watermark", 16 * MIB)
    backlog: Size = _key("storm.messaging.netty.socket.backlog", 500)
    min_wait_ms: Count = _key("storm.messaging.netty.min_wait_ms", 100)
    max_wait_ms: Size = _key("storm.messaging.netty.max_wait_ms", 1000)
    max_retries: Count | None = _key("storm.messaging.netty.max_retries", None)
    flush_timeout_ms: Count = _key("storm.messaging.netty.flush_timeout_ms", 5000)

    tls: bool = _key("storm.messaging.netty.tls.enable", False)
    tls_protocols: str | list[str] = _key("storm.messaging.netty.tls.ssl.protocols", "TLSv1.3")
    tls_ciphers: str | list[str] | None = _key("storm.messaging.netty.tls.ciphers", None)
    keystore: str | None = _key("storm.messaging.netty.tls.keystore.path", None)
    keystore_password: str | None = _key("storm.messaging.netty.tls.keystore.password", None)
    keystore_key: str | None = _key("txstorm.messaging.tls.key.path", None)
    truststore: str | None = _key("storm.messaging.netty.tls.truststore.path", None)
    truststore_password: str | None = _key("storm.messaging.netty.tls.truststore.password", None)
    client_keystore: str | None = _key("storm.messaging.netty.tls.client.keystore.path", None)
    client_keystore_password: str | None = _key(
        "storm.messaging.netty.tls.client.keystore.password", None
    )
    client_keystore_key: str | None = _key("txstorm.messaging.tls.client.key.path", None)
    client_truststore: str | None = _key("storm.messaging.netty.tls.client.truststore.path", None)
    client_truststore_password: str | None = _key(
        "storm.messaging.netty.tls.client.truststore.password", None
    )

    storm_version: str = _key("txstorm.storm.version", "2.8.8")
    storm_protocol: bool = _key("txstorm.storm.protocol", False)
    check_nimbus_name: bool = _key("txstorm.nimbus.tls.check.hostname", True)
    overflow_limit: Count = _key("topology.executor.overflow.limit", 0)
    ignore_load: bool = _key("topology.disable.loadaware.messaging", False)
    feedback: bool = _key("topology.upstream.feedback.enable", False)
    compression: bool = _key("topology.tuple.compression.enable", False)
    compression_threshold: Count = _key("topology.tuple.compression.threshold", 1460)
    compression_level: Annotated[int, Meta(ge=1, le=19)] = _key("storm.compression.zstd.level", 3)
    max_decompressed_bytes: Size = _key(
        "topology.tuple.compression.max.decompressed.bytes", 10 * MIB
    )

    topology_name: str = _key("topology.name", "topology")
    streamparse_env: str | None = _key("txstorm.streamparse.env", None)
    workers: Size = _key("topology.workers", 1)
    ackers: Count | None = _key("topology.acker.executors", None)
    event_loggers: Count = _key("topology.eventlogger.executors", 0)
    tasks: Size | None = _key("topology.tasks", None)
    max_task_parallelism: Size | None = _key("topology.max.task.parallelism", None)

    transfer_size: Size = _key("topology.transfer.buffer.size", 1000)
    receive_size: Size = _key("topology.executor.receive.buffer.size", 32768)
    least_queue_size: Size = _key("txstorm.queue.min.size", 2)
    queue_bytes: Size = _key("txstorm.queue.bytes", 8 * MIB)
    cycle_size: Size = _key("txstorm.cycle.buffer.size", 250_000)
    cycle_stall: Seconds = _key("txstorm.cycle.stall.secs", 10.0)
    wait_strategy: str = _key("topology.disruptor.wait.strategy", "block")
    wait_timeout_ms: Size = _key("topology.disruptor.wait.timeout.millis", 1000)

    max_spout_pending: Size | None = _key("topology.max.spout.pending", None)
    max_pending_bytes: Size = _key("txstorm.spout.pending.bytes", 64 * MIB)
    message_timeouts: bool = _key("topology.enable.message.timeouts", True)
    message_timeout: Seconds | None = _key("topology.message.timeout.secs", None)
    stall_secs: Seconds = _key("txstorm.stall.secs", 30.0)
    tick_interval: Seconds | None = _key("topology.tick.tuple.freq.secs", None)

    state_dir: Annotated[str, Meta(min_length=1)] | None = _key("txstorm.state.dir", None)
    checkpoint_interval: Seconds = _key("txstorm.checkpoint.interval.secs", 1.0)
    checkpoint_timeout: Seconds = _key("txstorm.checkpoint.timeout.secs", 60.0)
    launch_id: str = _key("txstorm.launch.id", "")
    fresh: bool = _key("txstorm.launch.fresh", False)

    s3_endpoint: str | None = _key("txstorm.state.s3.endpoint", None)
    s3_region: str | None = _key("txstorm.state.s3.region", None)
    s3_key_id: str | None = _key("txstorm.state.s3.access.key.id", None)
    s3_secret: str | None = _key("txstorm.state.s3.secret.access.key", None)
    s3_instance_role: bool = _key("txstorm.state.s3.instance.role", False)
    s3_timeout: Seconds = _key("txstorm.state.s3.timeout.secs", 30.0)

    refresh_interval: Seconds = _key("task.refresh.poll.secs", 10.0)
    statistics_interval: Seconds = _key("executor.metrics.frequency.secs", 60.0)
    drain_timeout: Seconds = _key("txstorm.drain.timeout.secs", 10.0)
    hang_timeout: Seconds = _key("txstorm.hang.secs", 30.0)
    sample_rate: Annotated[float, Meta(ge=0, le=1)] = _key("topology.stats.sample.rate", 0.05)
    debug: bool = _key("topology.debug", False)
    always_serialize: bool = _key("topology.testing.always.try.serialize", False)

    watch_host: Annotated[str, Meta(min_length=1)] = _key("txstorm.watch.host", "127.0.0.1")
    watch_port: Port | None = _key("txstorm.watch.port", None)
    watch_offset: Port | None = _key("txstorm.watch.port.offset", None)

    @classmethod
    def from_conf(cls, conf: Mapping[str, Any]) -> Self:
        """Check `conf`. A null value means the default, and keys that are not ours pass."""
        errors = ErrorCollector()
        for key in sorted(conf.keys() - KEYS.values() - SPELLINGS.keys(), key=str):
            with errors.noting():
                if key in SECRET_SOURCES:
                    check_source(key, conf)
                else:
                    _refuse_near_miss(key)
        with errors.noting():
            with_storm_spellings(conf)
        settings = convert_conf(conf, cls, _FIELDS, errors)
        settings._check_together()
        if settings.authentication and not has_secret(conf):
            raise ConfigError(
                f"{KEYS['authentication']} is on, so set {KEYS['secret']} to the shared secret, "
                "or that key with .file or .env added to where the secret is"
            )
        return settings

    @property
    def storm_release(self) -> tuple[int, ...]:
        """`storm_version` as numbers, to compare with such as `(2, 0)`."""
        return tuple(map(int, self.storm_version.split(".")))

    @property
    def has_feedback(self) -> bool:
        """Whether Storm adds the streams of upstream feedback. Storm 2 ignores the key."""
        return self.feedback and self.storm_release >= (3,)

    @property
    def compresses_tuples(self) -> bool:
        return self.compression and self.storm_release >= (3,)

    @property
    def tuple_timeout(self) -> float:
        """Storm's deadline for a tracked tuple. It is infinite where there is none."""
        return self.message_timeout if self.message_timeout and self.message_timeouts else inf

    @property
    def fails_on_stall(self) -> bool:
        """Whether a stall, in place of a deadline, ends the wait for a tuple that a bolt holds."""
        return self.message_timeouts and self.message_timeout is None

    @property
    def state_location(self) -> str:
        """The folder or URL of the checkpoints."""
        return self.state_dir or f".txstorm/{self.topology_name}"

    @property
    def uses_s3(self) -> bool:
        return "://" in self.state_location

    def _check_together(self) -> None:
        # Neither message shows the value, which may have a password in it.
        if self.uses_s3 and not re.fullmatch(r"s3://[\w.-]+(/[^?#@]*)?", self.state_location):
            raise ConfigError(f"{KEYS['state_dir']} must be a folder, or s3://BUCKET/PREFIX")
        if self.s3_endpoint and not re.fullmatch(S3_ENDPOINT, self.s3_endpoint):
            raise ConfigError(f"{KEYS['s3_endpoint']} must be such as https://HOST:PORT")
        if self.fresh and not self.launch_id:
            raise ConfigError(
                f"{KEYS['fresh']} needs a new {KEYS['launch_id']}, or a restarted worker would "
                "discard the checkpoints again"
            )
        for low, high in ("min_wait_ms", "max_wait_ms"), ("low_watermark", "high_watermark"):
            if getattr(self, low) > getattr(self, high):
                raise ConfigError(
                    f"{KEYS[low]} ({getattr(self, low)}) must not be above "
                    f"{KEYS[high]} ({getattr(self, high)})"
                )
        if not re.fullmatch(r"(0\.(9|10)|[123]\.\d+)(\.\d+)?", self.storm_version):
            raise ConfigError(
                f"{KEYS['storm_version']} is {self.storm_version!r}: "
                "name a release from 0.9 to 3.x, such as 2.8.8"
            )
        if self.wait_strategy not in WAIT_STRATEGIES:
            near = closest(self.wait_strategy, WAIT_STRATEGIES)
            advice = f"did you mean {near}?" if near else f"use one of {', '.join(WAIT_STRATEGIES)}"
            raise ConfigError(f"{KEYS['wait_strategy']} is {self.wait_strategy!r}: {advice}")

    def __repr__(self) -> str:
        return f"<Settings of {self.topology_name!r}>"  # Keeps the secret out of logs.


_FIELDS = {field.encode_name: field for field in msgspec.structs.fields(Settings)}

KEYS = {field.name: key for key, field in _FIELDS.items()}
"""The configuration key behind each attribute of `Settings`."""

# Descriptions of Storm 0.10 name these keys after its constants, such as ..._MIN_SLEEP_MS.
SPELLINGS = {
    "storm.messaging.netty.buffer.size": KEYS["socket_buffer_bytes"],
    "storm.messaging.netty.max.retries": KEYS["max_retries"],
    "storm.messaging.netty.min.sleep.ms": KEYS["min_wait_ms"],
    "storm.messaging.netty.max.sleep.ms": KEYS["max_wait_ms"],
}
_FIELDS |= {other: _FIELDS[key] for other, key in SPELLINGS.items()}

COMPONENT_KEYS = {
    KEYS[name]
    for name in (
        *("tasks", "max_task_parallelism", "max_spout_pending", "message_timeout"),
        *("message_timeouts", "tick_interval", "receive_size", "queue_bytes"),
        *("wait_strategy", "wait_timeout_ms", "hang_timeout", "sample_rate", "debug"),
        *("least_queue_size", "max_pending_bytes", "stall_secs"),
    )
}
"""The keys that a component may set for itself."""


def is_secret(key: str) -> bool:
    named = KEYS["secret"], KEYS["s3_secret"], "storm.zookeeper.auth.payload"
    return key in named or key.endswith(".password")


def sources_of(keys: Iterable[str]) -> dict[str, str]:
    return {f"{key}.{kind}": key for key in filter(is_secret, keys) for kind in ("file", "env")}


SECRET_SOURCES = sources_of(KEYS.values())
"""The keys that say where a secret is, and that secret's own key."""
LINK_SECRET_SOURCES = sources_of(key for key in KEYS.values() if key != KEYS["s3_secret"])
"""Those that a transport reads."""


def has_secret(conf: Mapping[str, Any]) -> bool:
    return any(conf.get(KEYS["secret"] + ending) for ending in ("", ".file", ".env"))


def check_source(source: str, conf: Mapping[str, Any]) -> None:
    name, rival = conf.get(source), f"{source.rpartition('.')[0]}.env"
    if name is not None and not (name and isinstance(name, str)):
        raise ConfigError(f"{source} must be the name of a file or variable, as text")
    if name and source != rival and conf.get(rival):
        raise ConfigError(f"{source} and {rival} are both set: set one of them to null")


def with_storm_spellings(conf: Mapping[str, Any]) -> dict[str, Any]:
    """Add the key that Storm itself reads, for each that is given in its other spelling."""
    added = {}
    for other, key in SPELLINGS.items():
        if conf.get(other) is not None:
            if conf.get(key) not in (None, conf[other]):
                raise ConfigError(
                    f"{other} is {conf[other]!r} and {key} is {conf[key]!r}, but they are two "
                    "spellings of one setting: remove one"
                )
            added[key] = conf[other]
    return {**conf, **added}


def convert_conf(
    conf: Mapping[str, Any],
    cls: type[_Struct],
    fields: Mapping[str, FieldInfo],
    errors: ErrorCollector,
) -> _Struct:
    """Fill the field of `cls` for each key. Raise its mistakes together with those in `errors`."""
    given = {}
    for key, field in fields.items():
        if (value := conf.get(key)) is not None:
            try:
                given[field.name] = msgspec.convert(value, field.type)
            except msgspec.ValidationError as error:
                errors.add(ConfigError(_explain_value(key, value, field.type, error)))
        elif field.required:
            errors.add(ConfigError(f"{key} is not set, and has no default: set it"))
    errors.raise_any()
    return cls(**given)


def _explain_value(key: str, value: object, kind: Any, error: Exception) -> str:
    if is_secret(key):
        return f"{key} must be quoted text"
    wanted = _describe(inspect.type_info(kind))
    advice = f"use {wanted}" if wanted else str(error)
    with suppress(msgspec.ValidationError):
        meant = msgspec.json.encode(msgspec.convert(value, kind, strict=False)).decode()
        advice = f"did you mean {meant}{', without quotes' * isinstance(value, str)}?"
    return f"{key} is {value!r}: {advice}"


def _describe(kind: inspect.Type) -> str:
    """In words, or empty for a type of a transport's that msgspec had better explain."""
    match kind:
        case inspect.UnionType(types=kinds):
            each = [_describe(one) for one in kinds if one != inspect.NoneType()]
            return " or ".join(each) if all(each) else ""
        case inspect.IntType(ge=int(least), lt=int(limit)):
            return f"a whole number from {least} to {limit - 1}"
        case inspect.IntType(ge=int(least), le=int(most)):
            return f"a whole number from {least} to {most}"
        case inspect.FloatType(ge=least, le=most) if None not in (least, most):
            return f"a number from {least} to {most}"
        case inspect.FloatType(gt=least, lt=limit) if None not in (least, limit):
            return f"a number above {least} and below {limit}"
        case inspect.BoolType():
            return "true or false"
        case inspect.LiteralType(values=values):
            return f"one of {', '.join(map(str, values))}"
        case inspect.ListType(item_type=inspect.StrType()):
            return "a list of texts"
        case inspect.StrType(pattern=None, max_length=None, min_length=None | 1):
            return "text, in quotes"
    return ""


def _words(key: str) -> str:
    return re.sub(r"[-_]", ".", key.lower()).replace("sleep.ms", "wait.ms")


_KEY_BY_WORDS = {_words(key): key for key in (*KEYS.values(), *SECRET_SOURCES)}
# No slip of a letter, but whoever guesses one of these would otherwise get open links in silence.
_KEY_BY_WORDS |= {
    f"storm.messaging.{netty}{guess}{ending}": KEYS[meant]
    for meant, guesses in {
        "tls": ["tls", "ssl"],
        "authentication": ["authentication", "auth"],
    }.items()
    for guess in guesses
    for netty in ("", "netty.")
    for ending in ("", ".enable")
}
_NEAR_MISS = 0.925  # A slip of a letter or two.
_STORM_LOOKALIKES = {"topology.disruptor.batch.timeout.millis"}


@lru_cache(4096)  # A cluster has hundreds of keys, and each component checks them again.
def _refuse_near_miss(key: object) -> None:
    if not isinstance(key, str):
        raise ConfigError(f"the configuration key {key!r} is not text: put it in quotes")
    if key in _STORM_LOOKALIKES or key.startswith(TRANSPORT_PREFIX):
        return
    ours = key.startswith("txstorm.")
    near = get_close_matches(_words(key), _KEY_BY_WORDS, n=1, cutoff=0 if ours else _NEAR_MISS)
    if near:
        raise ConfigError(f"{key!r} is not a setting: did you mean {_KEY_BY_WORDS[near[0]]}?")

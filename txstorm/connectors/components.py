"""The classes that sources and sinks extend. `interfaces.py` says what each method must do."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from zope.interface import implementer

from txstorm.connectors.interfaces import BatchId, IPartitionReader, ISink, ISource, SinkContext
from txstorm.errors import ConfigError, TopologyError
from txstorm.mistakes import suggest
from txstorm.topology.components import Bolt, Component, Spout
from txstorm.topology.groupings import Grouping
from txstorm.topology.specs import ComponentSpec, Inputs
from txstorm.topology.tuples import Tuple

_REQUIRED: Any = ...


@dataclass(frozen=True)
class Setting:
    """Stands for a connector's option that the configuration gives, as with `-o KEY=VALUE`."""

    key: str
    default: Any = _REQUIRED

    def read(self, conf: Mapping[str, Any]) -> Any:
        if (value := conf.get(self.key)) is not None:
            return value
        if self.default is _REQUIRED:
            raise ConfigError(f"the setting {self.key!r} is needed: give it, as -o {self.key}=...")
        return self.default


class Connector(Component):
    """Its options are its class's attributes. `spec` sets them, in a subclass that it makes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in *ISource.names(), *ISink.names():
            if inspect.iscoroutinefunction(getattr(cls, name, None)):
                raise TopologyError(f"{cls.__name__}.{name} cannot be async: it may block instead")

    @classmethod
    def with_options(cls, options: Mapping[str, Any]) -> type[Self]:
        known = [name for name in dir(cls) if not name.startswith("_")]
        for name in options.keys() - known:
            raise TopologyError(f"{cls.__name__} has no option {name!r}: {suggest(name, known)}")
        attributes = {
            name: staticmethod(value) if inspect.isfunction(value) else value
            for name, value in options.items()
        }
        return type(cls.__name__, (cls,), {"__module__": cls.__module__, **attributes})

    @classmethod
    def settings(cls, conf: Mapping[str, Any]) -> dict[str, Any]:
        """The value of each option that is a `Setting`. An instance has them as its attributes."""
        options = {name: getattr(cls, name, None) for name in dir(cls)}
        return {name: it.read(conf) for name, it in options.items() if isinstance(it, Setting)}

    @classmethod
    def configured(cls, conf: Mapping[str, Any]) -> Self:
        """An instance that has its settings, and is not yet initialized."""
        instance = cls()
        vars(instance).update(cls.settings(conf))
        return instance

    @classmethod
    def describe(cls, conf: Mapping[str, Any]) -> dict[str, str]:
        return cls.configured(conf).identify()

    def identify(self) -> dict[str, str]:
        """Check the options, and return those that say which input or output this is.

        A checkpoint is refused if they have changed. They are stored, so they must hold no secret.
        Name a local file or folder "path": `submit` refuses one that is not absolute.
        This is called before `initialize`, also where the topology is only checked or submitted.
        """
        return {}


class Reading(Protocol):
    """What a worker gives a source."""

    def read(self) -> None: ...
    def reject(self, where: str, record: Any, cause: str) -> None: ...


@implementer(ISource)
class Source(Connector, Spout):
    """A spout that can go back to a position. Write `partitions` and `open`."""

    is_finite = True
    lag_unit = "records"
    discovery_secs: float = 1
    read_ahead = 100_000
    """With `time`, about how many records a task reads beyond the watermark before it waits."""
    is_resumed = False
    """The worker sets it if the checkpoint has a position for any of the source's partitions."""

    _role = "source"
    _reading: Reading

    @classmethod
    def spec(
        cls,
        name: str | None = None,
        *,
        par: int | None = None,
        config: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> ComponentSpec:
        """Place this source in a `Topology`, with `options` in place of its attributes."""
        return ComponentSpec(cls.with_options(options), name, (), par, config)

    def check_sink(self, sink: "Sink") -> None:
        """Raise `TopologyError` if this would read what that sink of its topology writes."""

    def partitions(self) -> Sequence[str]:
        raise NotImplementedError(f"{type(self).__name__} needs a partitions method")

    def open(self, partition: str, position: Any) -> IPartitionReader:
        raise NotImplementedError(f"{type(self).__name__} needs an open method")

    def reject(self, where: str, record: Any, cause: str) -> None:
        """Inside `next_batch`: send a bad record, as it was read, to the stream "dead_letters"."""
        self._reading.reject(where, record, cause)

    def next_tuple(self) -> None:
        self._reading.read()


@implementer(ISink)
class Sink(Connector, Bolt):
    """A bolt whose output is committed with each checkpoint. Write `write`, `prepare`, `commit`."""

    _role = "sink"

    @classmethod
    def spec(
        cls,
        name: str | None = None,
        inputs: Inputs = (),
        par: int | None = None,
        config: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> ComponentSpec:
        """Place this sink in a `Topology`, with `options` in place of its attributes."""
        return ComponentSpec(cls.with_options(options), name, inputs, par, config)

    def check_input(self, fields: Sequence[str], grouping: Grouping, task_count: int) -> None:
        """Raise `TopologyError` if an input does not suit the options. This follows `identify`."""

    def open(self, context: SinkContext) -> None:
        pass

    def write(self, rows: Sequence[Sequence[Any]]) -> None:
        raise NotImplementedError(f"{type(self).__name__} needs a write method")

    def prepare(self, is_last: bool) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a prepare method")

    def commit(self, batch_id: BatchId, batch: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} needs a commit method")

    def abort(self) -> None:
        pass

    def finish(self) -> None:
        pass

    def process_many(self, tups: list[Tuple]) -> None:
        self.write([tup.values for tup in tups])

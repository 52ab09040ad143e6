"""Spouts and bolts that are written in Java. They run in Storm's own workers, on a cluster."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from txstorm.errors import TopologyError
from txstorm.topology.specs import ComponentSpec, Inputs, Outputs
from txstorm.wire.java import Integer

Argument = str | int | float | bool | bytes


class JavaComponent:
    """Give these attributes to `spec`, or set them in a subclass."""

    full_class_name: ClassVar[str] = ""
    """The class, with its package."""
    args_list: ClassVar[Sequence[Argument]] = ()
    """For a public constructor of String, Long, Integer, Double, Boolean or ByteBuffer."""
    outputs: ClassVar[Outputs] = ()
    """What it emits. Its own `declareOutputFields` is never called."""
    par: ClassVar[int] = 1
    config: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def _with(cls, **attributes: object) -> type["JavaComponent"]:
        given = {name: value for name, value in attributes.items() if value is not None}
        made: type[JavaComponent] = type(cls.__name__, (cls,), given)
        if not isinstance(made.full_class_name, str) or not made.full_class_name:
            raise TopologyError(f"{cls.__name__}.spec() needs full_class_name='com.example.Name'")
        if not isinstance(made.args_list, list | tuple):
            raise TopologyError(f"the args_list of {made.full_class_name} must be a list")
        for argument in made.args_list:
            is_long = type(argument) is int and -(2**63) <= argument < 2**63
            if not is_long and type(argument) not in {str, Integer, float, bool, bytes}:
                raise TopologyError(
                    f"Storm cannot pass {argument!r} to {made.full_class_name}: use str, float, "
                    "bool, bytes, an int that fits a long, or txstorm.wire.java.Integer"
                )
        return made


class JavaSpout(JavaComponent):
    """A class that implements Storm's `ISpout`."""

    @classmethod
    def spec(
        cls,
        name: str | None = None,
        *,
        full_class_name: str | None = None,
        args_list: Sequence[Argument] | None = None,
        outputs: Outputs | None = None,
        par: int | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> ComponentSpec:
        """Place this spout in a `Topology`."""
        made = cls._with(full_class_name=full_class_name, args_list=args_list, outputs=outputs)
        return ComponentSpec(made, name, (), par, config)


class JavaBolt(JavaComponent):
    """A class that implements Storm's `IBolt`."""

    @classmethod
    def spec(
        cls,
        name: str | None = None,
        *,
        full_class_name: str | None = None,
        args_list: Sequence[Argument] | None = None,
        inputs: Inputs = (),
        outputs: Outputs | None = None,
        par: int | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> ComponentSpec:
        """Place this bolt in a `Topology`. `inputs` may map each source to its `Grouping`."""
        made = cls._with(full_class_name=full_class_name, args_list=args_list, outputs=outputs)
        return ComponentSpec(made, name, inputs, par, config)

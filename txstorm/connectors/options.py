"""Checks the kinds of option that many connectors have."""

from txstorm.errors import TopologyError


def check_flags(connector: object, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(connector, name), bool):
            raise TopologyError(f"{name} must be True or False, not {value!r}")


def check_number(name: str, value: object, least: int, whole: bool = True) -> None:
    kinds = (int,) if whole else (int, float)
    if type(value) not in kinds or not value >= least:  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        raise TopologyError(f"{name} must be {kind} from {least}, not {value!r}")

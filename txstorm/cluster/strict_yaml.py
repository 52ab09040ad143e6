"""Reads YAML, but refuses what PyYAML would drop without a word. Errors are `ValueError`s."""

from collections.abc import Hashable
from typing import Any

import yaml

_MERGE = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML keeps only the last value of a key that is written twice."""
        node = super().compose_mapping_node(anchor)
        seen: dict[Hashable, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                first_key, first_value = seen.setdefault((key.tag, key.value), (key, value))
                if first_key is not key and yaml.serialize(first_value) != yaml.serialize(value):
                    lines = " and ".join(str(one.start_mark.line + 1) for one in (first_key, key))
                    raise ValueError(f"{key.value} is set twice, on lines {lines}: keep one")
        return node


def load(data: bytes | str) -> Any:
    try:
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        # Its own text quotes the line, which may hold a secret.
        mark = error.problem_mark
        place = f", at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ValueError(", ".join(filter(None, [error.context, error.problem])) + place) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None


def load_value(text: str) -> Any:
    """Read a value from a command line, where nobody means `#` to begin a comment."""
    value = load(text)
    node = yaml.compose(text, _Loader)
    if text[node.end_mark.index if node else 0 :].strip():
        raise ValueError("it has a comment")
    return value

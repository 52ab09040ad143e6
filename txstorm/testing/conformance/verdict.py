"""How a case went."""

from typing import Literal, NamedTuple

from txstorm.testing.conformance.rules import Rule


class Verdict(NamedTuple):
    status: Literal["ok", "skip", "FAIL"]
    reason: str = ""
    hopeless: bool = False
    """Whether it hung or would not load, as every other case might."""
    detail: str = ""

    @classmethod
    def failure(cls, seen: str, rule: Rule, hopeless: bool = False, detail: str = "") -> "Verdict":
        line = "".join(each if each.isprintable() else " " for each in seen)
        return cls("FAIL", f"{line}. That breaks {rule}", hopeless, detail)

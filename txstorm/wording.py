"""Numbers and lists as messages put them."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def age(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


def amount(number: int, unit: str) -> str:
    """Such as "1.5 MB" or "12 records"."""
    if unit == "bytes":
        for prefix, size in ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3):
            if number >= size:
                return f"{number / size:.1f} {prefix}B"
    return f"{number:,} {unit.removesuffix('s') if number == 1 else unit}"


def listed(items: Iterable[object], most: int = 5) -> str:
    """Such as "'a', 'b' and 'c'"."""
    words = [repr(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def tasks(numbers: Iterable[int]) -> str:
    """Such as "tasks 4 and 6"."""
    numbers = sorted(numbers)
    return f"{'task' if len(numbers) == 1 else 'tasks'} {listed(numbers)}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def encodable(text: str) -> str:
    """A file's name, or users' text, may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str, keep: str = "") -> str:
    """Escape whatever a terminal would act on, except the characters in `keep`."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)

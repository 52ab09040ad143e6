"""Runs one target under atheris. Arguments go to libFuzzer, and override the defaults here."""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import atheris

_ROOT = Path(__file__).parent.parent
_DEFAULTS = [
    "-max_total_time=600",
    "-max_len=8192",
    "-timeout=30",
    "-rss_limit_mb=512",
    "-malloc_limit_mb=64",
    "-print_final_stats=1",
]


def vectors(name: str) -> list[dict[str, Any]]:
    lines = (_ROOT / "tests" / "vectors" / f"{name}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def run(target: Callable[[bytes], None], seeds: Iterable[bytes]) -> None:
    """Fuzz `target`. Its corpus, and any input that fails, are kept under build/fuzz."""
    corpus = _ROOT / "build" / "fuzz" / Path(sys.argv[0]).stem
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [*_DEFAULTS, f"-artifact_prefix={corpus}-", *sys.argv[1:]]
    atheris.Setup([sys.argv[0], *options, str(corpus)], target)
    atheris.Fuzz()

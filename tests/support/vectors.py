import json
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "vectors"


def load(name):
    lines = (FOLDER / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]

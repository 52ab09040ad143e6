"""Measures txstorm beside its peers, and exits 1 if it loses a floor that it had reached."""

import json
import os
import re
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from chart import chart
from report import Line, compare, table
from rows import ROWS, Row

from txstorm.wire.frames import COMPILED

HERE = Path(__file__).absolute().parent
SAMPLES = HERE.parent / "build/bench"
PAGE = HERE.parent / "docs/reference/benchmarks.md"


def parse() -> Namespace:
    parser = ArgumentParser(prog="make bench ARGS=", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all")
    add("--only", action="append", default=[], metavar="CONTENDER", help="may be repeated")
    add("--rounds", type=int, help="by default 3 to 9, as each row needs")
    add("--reuse", action="store_true", help="measure nothing, and show each row's last samples")
    add("--docs", action="store_true", help=f"write the table and the chart of {PAGE.name}")
    add("--quiet", action="store_true", help="only measure")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {unknown.pop()!r}: choose from {', '.join(ROWS)}")
    options.rows = options.rows or list(ROWS)
    rows = [row for row in ROWS.values() if isinstance(row, Row)]
    names = {name for row in rows for name in (*row.contenders, *row.on_request)}
    if unknown := set(options.only) - names:
        parser.error(f"there is no contender {unknown.pop()!r}: choose from {sorted(names)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.docs and (options.only or options.rows != list(ROWS)):
        parser.error("--docs needs every row and every contender")
    return options


def measure(names: list[str], rounds: int | None, only: list[str]) -> None:
    """Leave each row's samples in `SAMPLES`. Those that need a cluster share one."""
    is_inside = "TXSTORM_SANDBOX" in os.environ
    later = [name for name in names if ROWS[name].needs_cluster(only) and not is_inside]
    SAMPLES.mkdir(parents=True, exist_ok=True)
    for name in names:
        if name not in later:
            print(f"Measuring {name}", file=sys.stderr)
            samples = ROWS[name].measure(rounds or ROWS[name].rounds, only)
            (SAMPLES / f"{name}.json").write_text(json.dumps(samples))
    if later:
        sandbox = ["-P", "-m", "txstorm", "sandbox", "--config", HERE / "cluster.yaml"]
        again = [sys.executable, __file__, *later, "--quiet", *(f"--only={one}" for one in only)]
        again += [f"--rounds={rounds}"] if rounds else []
        subprocess.run([sys.executable, *sandbox, "--logs", SAMPLES / "logs", *again], check=True)


def write_docs(lines: list[Line]) -> None:
    for name, row in ROWS.items():
        measured = {line.contender for line in lines if line.terms is row.terms}
        if isinstance(row, Row) and measured != row.contenders.keys():
            sys.exit(f"the last samples of {name} lack some contenders: measure that row again")
    first_table = re.compile(r"^(\|.*\n)+", re.MULTILINE)
    page = first_table.sub(lambda _: table(lines), PAGE.read_text(encoding="utf-8"), count=1)
    PAGE.write_text(page, encoding="utf-8")
    PAGE.with_suffix(".svg").write_text(chart(lines), encoding="utf-8")


def main() -> int:
    options = parse()
    if not options.reuse:
        measure(options.rows, options.rounds, options.only)
    if options.quiet:
        return 0
    lines = [
        line
        for name in options.rows
        for line in compare(ROWS[name].terms, json.loads((SAMPLES / f"{name}.json").read_text()))
    ]
    print(f"\ntxstorm is the {'compiled' if COMPILED else 'plain Python'} build.\n\n{table(lines)}")
    if options.docs:
        write_docs(lines)
    return 1 if any(line.has_regressed for line in lines) else 0


if __name__ == "__main__":
    sys.exit(main())

"""Measures some of the link's rows alone."""

import sys
from argparse import ArgumentParser
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from report import Terms, compare, table

from link import INSTALLED, measure
from link.work import RINGS

parser = ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(RINGS)}")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--beside", metavar="PYTHON", help="also run the txstorm that this one has")
options = parser.parse_args()
if unknown := set(options.rows) - set(RINGS):
    parser.error(f"there is no row {unknown.pop()!r}: choose from {', '.join(RINGS)}")

pythons = {**INSTALLED, "other txstorm": options.beside} if options.beside else INSTALLED
for row in options.rows or RINGS:
    rates = measure(row, options.rounds, pythons)
    print(table([*compare(Terms(f"{row}: messages a second"), rates)]), flush=True)

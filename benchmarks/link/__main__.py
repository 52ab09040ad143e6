"""Measures some of the link's rows alone."""

import sys
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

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
    print(row, flush=True)
    rates = measure(row, options.rounds, pythons)
    for name, samples in rates.items():
        ratios = [ours / theirs for ours, theirs in zip(rates["txstorm"], samples, strict=True)]
        print(
            f"  {name:15}{median(samples):12,.0f} a second; "
            f"txstorm is {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        )

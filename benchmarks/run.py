"""`make bench`: txstorm beside its peers, in one run. Exits 1 if a ratio is below its floor."""

import sys
from statistics import median

import awaiting
import link
import wordcount

from txstorm.wire.frames import COMPILED

ROUNDS = 5
# What is measured, and the least that txstorm must be of each peer.
BENCHMARKS = [
    ("Link, 100-byte messages a second", link.measure, {"pyzmq": 5}),
    ("Acked word count on two workers, words per CPU-second", wordcount.measure, {"pystorm": 10}),
    # asyncio alone can make at most 20,000, so this floor is about 5,000.
    ("One task that awaits 100 ms, tuples a second", awaiting.measure, {"asyncio": 0.27}),
]


def main() -> int:
    print(f"{'Compiled' if COMPILED else 'Plain Python'} build; medians of {ROUNDS} rounds")
    held = True
    for title, measure, floors in BENCHMARKS:
        print(f"\n{title}", flush=True)
        rates = measure(ROUNDS)
        for name, samples in rates.items():
            line = (
                f"  {name:15}{median(samples):12,.0f}  ({min(samples):,.0f} to {max(samples):,.0f})"
            )
            # Round by round, because a shared machine's speed drifts.
            ratios = [ours / theirs for ours, theirs in zip(rates["txstorm"], samples, strict=True)]
            ratio = median(ratios)
            if name != "txstorm":
                line += f"  txstorm is {ratio:.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
            if name in floors:
                above = ratio >= floors[name]
                line += f", {'above' if above else 'BELOW'} its floor of {floors[name]}x"
                held &= above
            print(line)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())

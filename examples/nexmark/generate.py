"""`python generate.py [EVENTS]` makes up an auction site's events, in the folder "events".

Of each 50 events, one is a new person, three are auctions and the rest are bids. There are 100 a
second, up to a second out of order, with times in milliseconds. The bids are in three files.
"""

import json
import random
import sys
from collections import defaultdict
from pathlib import Path

START = 1_700_000_000_000


def generate(count, folder="events"):
    draw, files = random.Random(1), defaultdict(list)
    for number in range(count):
        # Most events are about one of the newest people and auctions.
        people, auctions = number // 50 + 1, number // 50 * 3 + min(number % 50, 3)
        person = max(1, people - int(draw.expovariate(1 / 20)))
        auction = max(1, auctions - int(draw.expovariate(1 / 20)))
        if number % 50 == 0:
            file, event = "people", {"id": people, "name": f"Person {people}"}
        elif number % 50 <= 3:
            file, event = "auctions", {"id": auctions, "seller": person}
        else:
            file = f"bids-{draw.randrange(3)}"
            event = {"auction": auction, "bidder": person, "price": draw.randint(1, 1000)}
        event["ts"] = START + 10 * number + draw.randrange(1000)
        files[file].append(f"{json.dumps(event)}\n")
    Path(folder).mkdir(exist_ok=True)
    for name, lines in files.items():
        Path(folder, f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    generate(int(sys.argv[1]) if sys.argv[1:] else 100_000)

"""Runs three workers through seeded faults, and judges what arrived.

See docs/internals/chaos.md.
"""

import argparse
import secrets
import shutil
import tempfile
from pathlib import Path

from chaos import durable, report
from chaos.run import Plan, Run
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import react

# With much less input the queues never fill, and a larger run would seem to have grown.
STALLED = [
    Plan("stalled", 300_000, stalled=True),
    Plan("stalled-x10", 3_000_000, stalled=True),
]
FULL = [
    Plan("untracked", 10_000_000, faults=200, longest_fault=3),
    Plan("tracked", 1_000_000, faults=100, longest_fault=3, acking=True),
    Plan("signals", 200_000, 50, signals=20, longest_fault=3, acking=True),
    *STALLED,
]
SHORT = [
    Plan("untracked", 300_000, faults=18, longest_fault=1),
    Plan("tracked", 50_000, faults=10, longest_fault=1, acking=True),
    Plan("signals", 50_000, 6, signals=2, longest_fault=1, acking=True),
    *STALLED,
]
DURABLE_FAULTS, SHORT_DURABLE_FAULTS = 50, 6


def parse_arguments():
    parser = argparse.ArgumentParser("python -m chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help="the form for CI")
    parser.add_argument("--seed", type=int, help="by default a new one, but 1 with --short")
    names = [plan.name for plan in FULL] + ["durable"]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="these runs")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a pass too")
    arguments = parser.parse_args()
    if arguments.seed is None:
        arguments.seed = 1 if arguments.short else secrets.randbelow(10**6)
    return arguments


async def main(reactor, arguments):
    folder = Path(tempfile.mkdtemp(prefix="txstorm-chaos-"))
    print(f"SEED={arguments.seed}\n{report.HEADING}", flush=True)
    runs, misses = {}, []
    for plan in SHORT if arguments.short else FULL:
        if plan.name in arguments.only:
            (folder / plan.name).mkdir()
            run = Run(reactor, folder / plan.name, plan, f"{arguments.seed} {plan.name}")
            try:
                await run.perform()
            except CancelledError:
                raise SystemExit(f"Interrupted. The logs so far are in {folder}") from None
            print(report.row(run), flush=True)
            runs[plan.name] = run
            misses += [f"{plan.name}: {m}" for m in report.misses(run, timed=not arguments.short)]
    if "durable" in arguments.only:
        (folder / "durable").mkdir()
        faults = SHORT_DURABLE_FAULTS if arguments.short else DURABLE_FAULTS
        # It blocks, but the reactor has nothing else to do by now.
        found = durable.perform(folder / "durable", faults, f"{arguments.seed} durable")
        misses += [f"durable: {miss}" for miss in found]
    if {"stalled", "stalled-x10"} <= runs.keys():
        misses += report.growth_misses(runs["stalled"], runs["stalled-x10"])
    print(*[f"MISSED {miss}" for miss in misses] or ["Passed."], sep="\n")
    if misses or arguments.keep:
        print(f"The logs and ledgers are in {folder}")
    else:
        shutil.rmtree(folder)
    raise SystemExit(bool(misses))


def interruptibly(reactor):
    """A signal would stop the reactor with status 0, and leave the workers running."""
    running = Deferred.fromCoroutine(main(reactor, parse_arguments()))
    reactor.addSystemEventTrigger("before", "shutdown", lambda: running.cancel() or running)
    return running


react(interruptibly)

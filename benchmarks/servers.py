"""The tests' servers, for the rows that need one."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parents[1] / "tests"))

_brokers = []


@contextmanager
def shared_broker() -> Iterator:
    """A row's contenders share a broker. The first starts it, and is the last to leave."""
    if _brokers:
        yield _brokers[0]
        return
    if missing := [tool for tool in ("java", "mvn") if not shutil.which(tool)]:
        sys.exit(f"Kafka's broker needs Java and Maven, and PATH has no {' or '.join(missing)}")
    from support.kafka import kafka  # Importing it changes the handlers of signals.

    with kafka() as broker:
        _brokers.append(broker)
        try:
            yield broker
        finally:
            _brokers.clear()

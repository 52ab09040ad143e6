"""In every dialect, reading raises only KryoError, and what is read can be written and reread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import atheris
import harness

with atheris.instrument_imports(include=["txstorm"]):
    from txstorm.wire import reports
    from txstorm.wire.kryo import Codec, Kryo, KryoError


@dataclass
class Box:
    content: object


class Empty:
    pass


CODECS = [
    Codec(
        "Box", Box, lambda w, box: w.write_object(box.content), lambda r: Box(r.read_object()), 40
    ),
    Codec("Empty", Empty, lambda writer, value: None, lambda reader: Empty(), 41),
]
Form = tuple[Callable[[bytes], Any], Callable[[Any], bytes]]


def forms(storm: str) -> list[Form]:
    kryo = Kryo(storm, CODECS)
    return [
        (kryo.loads, kryo.dumps),
        (kryo.load_tuple, lambda parts: kryo.dump_tuple(*parts)),
        (partial(reports.load_load, storm=storm), partial(reports.dump_load, storm=storm)),
        (
            partial(reports.load_backpressure, storm=storm),
            partial(reports.dump_backpressure, storm=storm),
        ),
    ]


FORMS = [form for storm in ("2.8.8", "2.5.0", "2.4.0", "0.10.2") for form in forms(storm)]


def check(data: bytes) -> None:
    """The first byte picks the dialect and the kind of payload."""
    load, dump = FORMS[data[0] % len(FORMS) if data else 0]
    try:
        value = load(data[1:])
    except KryoError:
        return
    written = dump(value)
    assert len(dump(load(written))) == len(written)  # The order of a set may differ.


def seeds() -> list[bytes]:
    texts = ["0d" + row["hex"] for row in harness.vectors("kryo_decode")]
    for row in harness.vectors("kryo_values") + harness.vectors("tuples"):
        texts += [row["hex"], row["hex_1_2_4"], row["hex_0_10_2"]]
    for row in harness.vectors("load_metrics"):
        texts += [row["hex"][12:-4], row["payload_hex_1_2_4"]]
    texts += [row["hex"][12:] for row in harness.vectors("backpressure")]
    texts += ["170e02010201040e0e01010677b1", "170e02020202040e0e01020677b1"]
    payloads = [*map(bytes.fromhex, texts), Kryo(codecs=CODECS).dumps([Box([Empty(), None])])]
    return [
        bytes([number]) + payload
        for payload in set(payloads)
        for number, (load, _) in enumerate(FORMS)
        if is_read(load, payload)
    ]


def is_read(load: Callable[[bytes], Any], payload: bytes) -> bool:
    try:
        load(payload)
    except KryoError:
        return False
    return True


harness.run(check, seeds())

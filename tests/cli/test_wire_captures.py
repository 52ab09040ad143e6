"""`txstorm wire decode` on made-up captures, and one of dumpcap's. tests/interop has tcpdump's."""

import json
import signal
import struct
from io import BytesIO
from ipaddress import ip_address
from itertools import pairwise
from pathlib import Path

import dpkt
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from txstorm.cli.wire import decode, reassembly
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.kryo import Kryo

SYN, ACK, FIN = dpkt.tcp.TH_SYN, dpkt.tcp.TH_ACK, dpkt.tcp.TH_FIN
PAYLOADS = [bytes([number]) * number for number in range(1, 9)]
STREAM = MessageBatch.pack([TaskMessage(3, each) for each in PAYLOADS]).frames
ETHERNET = 1
LINK_HEADERS = {
    0: lambda kind: struct.pack("<I", 2 if kind == 0x800 else 30),
    ETHERNET: lambda kind: bytes(12) + kind.to_bytes(2),
    101: lambda kind: b"",
    113: lambda kind: bytes(14) + kind.to_bytes(2),
    276: lambda kind: kind.to_bytes(2) + bytes(18),
}


class Link:
    """Makes the IP packets of one connection. Both sides' streams start at `origin`."""

    def __init__(self, port=40000, origin=1000, host="127.0.0.1"):
        self.port, self.origin, self.host = port, origin, ip_address(host)

    def packet(self, offset, data=b"", flags=ACK, back=False, ack=0):
        ports = (6700, self.port) if back else (self.port, 6700)
        sequence, ack = ((self.origin + each) % 2**32 for each in (offset, ack))
        tcp = dpkt.tcp.TCP(sport=ports[0], dport=ports[1], seq=sequence, ack=ack, flags=flags)
        tcp.data, hosts = data, {"src": self.host.packed, "dst": self.host.packed}
        if self.host.version == 6:
            return bytes(dpkt.ip6.IP6(nxt=6, plen=len(tcp), data=tcp, **hosts))
        return bytes(dpkt.ip.IP(p=6, data=tcp, **hosts))

    def opening(self):
        return [self.packet(-1, flags=SYN), self.packet(-1, flags=SYN | ACK, back=True)]

    def part(self, start=0, end=None, back=False):
        return self.packet(start, STREAM[start:end], back=back)


def framed(packet, link):
    return LINK_HEADERS[link](0x800 if packet[0] >> 4 == 4 else 0x86DD) + packet


def pcap(packets, link=ETHERNET, writer=dpkt.pcap.Writer):
    file = BytesIO()
    writing = writer(file, linktype=link)
    for packet in packets:
        writing.writepkt(framed(packet, link), 0)
    return file.getvalue()


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Gives the status, the payloads by connection and side, and the errors."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(signal, "setitimer", lambda *_: None)  # pytest-timeout has that timer.

    def run(data, *arguments):
        (tmp_path / "capture").write_bytes(data)
        options = decode.Options()
        options.parseOptions([str(tmp_path / "capture"), "--json", "--raw", *arguments])
        status, payloads, errors = options.execute(), {}, []
        for record in map(json.loads, capsys.readouterr().out.splitlines()):
            if record["frame"] == "message":
                where = record["connection"], record["from"]
                payloads.setdefault(where, []).append(bytes.fromhex(record["hex"]))
            elif record["frame"] == "error":
                errors.append(f"{record['kind']}: {record['text']}")
        return status, payloads, errors

    return run


def name(port=40000, side="client", host="127.0.0.1"):
    return f"{host}:{port} > {host}:6700", side


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_any_order_repeats_overlaps_and_wrapping(run, random):
    packets = []
    for port in 40000, 40001, 40002:
        link = Link(port, random.choice([0, 2**31, 2**32]) - random.randrange(len(STREAM)))
        packets += link.opening() * 2
        for back in False, True:
            cuts = [0, *sorted(random.sample(range(1, len(STREAM)), 6)), len(STREAM)]
            parts = [link.part(*ends, back) for ends in pairwise(cuts)]
            packets += [*parts, *random.sample(parts, 2), link.part(cuts[1] - 1, cuts[4], back)]
            packets.append(link.packet(len(STREAM), flags=FIN | ACK, back=back))
            packets.append(link.packet(len(STREAM) + 1, back=back, ack=len(STREAM) + 1))
    random.shuffle(packets)
    status, payloads, errors = run(pcap(packets), "--count", str(6 * len(PAYLOADS)))
    assert (status, errors, list(payloads.values())) == (0, [], [PAYLOADS] * 6)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("kind", LINK_HEADERS)
def test_each_format_and_link_type(run, writer, host, kind):
    link = Link(host=host)
    where = name(host="[::1]" if ":" in host else host)
    assert run(pcap([*link.opening(), link.part()], kind, writer)) == (0, {where: PAYLOADS}, [])


def test_pcapng_with_interfaces_of_two_kinds_in_the_other_byte_order(run):
    link, blocks = Link(), dpkt.pcapng
    data = [blocks.SectionHeaderBlock()]
    data += [blocks.InterfaceDescriptionBlock(linktype=kind) for kind in (ETHERNET, 276)]
    for packet in link.opening():
        data.append(blocks.EnhancedPacketBlock(iface_id=0, pkt_data=framed(packet, ETHERNET)))
    data.append(blocks.EnhancedPacketBlock(iface_id=1, pkt_data=framed(link.part(), 276)))
    assert run(b"".join(map(bytes, data))) == (0, {name(): PAYLOADS}, [])


def test_dumpcaps_file_with_each_packet_on_two_interfaces(run):
    """`dumpcap -i any -i lo` made it, while `send` gave `listen` two tuples over IPv6."""
    status, payloads, errors = run(Path(__file__).with_name("dumpcap.pcapng").read_bytes())
    sent = [Kryo("3.0.0").dump_tuple(1, 1, {}, [each]) for each in "ab"]
    assert (status, payloads, errors) == (0, {name(55064, host="[::1]"): sent}, [])


def test_an_interface_of_an_unknown_kind_is_an_error_only_if_there_is_no_other(run):
    link, blocks = Link(), dpkt.pcapng
    usb = blocks.InterfaceDescriptionBlock(linktype=189), blocks.EnhancedPacketBlock(pkt_data=b"x")
    alone = b"".join(map(bytes, [blocks.SectionHeaderBlock(), *usb]))
    status, _, (error,) = run(alone)
    assert (status, "link type 189" in error) == (1, True)
    ethernet = pcap([*link.opening(), link.part()], writer=blocks.Writer)
    assert run(alone + ethernet) == (0, {name(): PAYLOADS}, [])


@pytest.mark.parametrize(
    ("packets", "options"),
    [([], []), ([Link().part()[:30]], []), (Link().opening(), ["--port=1"])],
    ids=["empty", "too short a snapshot length", "another port"],
)
def test_a_capture_with_no_connection_fails_unless_that_is_expected(run, packets, options):
    status, _, (error,) = run(pcap(packets), *options)
    assert (status, error.startswith("gap: the capture has no TCP connection")) == (1, True)
    assert run(pcap(packets), *options, "--count=0") == (0, {}, [])


@pytest.mark.parametrize(
    ("rest", "missing"),
    [
        (lambda link: [link.part(24)], 9),  # Just one whole frame, so a guess would seem right.
        (lambda link: [link.packet(24, flags=FIN | ACK)], 9),
        (lambda link: [link.packet(0, back=True, ack=25)], 9),
        (lambda link: [link.part(15, 24)[:-9]], 9),
    ],
    ids=["later data", "a FIN", "an ack", "the snapshot length"],
)
def test_a_gap_is_named_and_other_streams_go_on(run, rest, missing):
    link = Link(origin=2**32 - 20)
    data = pcap([*link.opening(), link.part(0, 15), *rest(link), link.part(back=True)])
    status, payloads, (error,) = run(data)
    assert (status, payloads) == (1, {name(): PAYLOADS[:2], name(side="server"): PAYLOADS})
    assert error.startswith(f"gap: gap at offset 15: {missing} bytes")
    assert run(data, "--lenient") == (0, payloads, [error])


def test_a_connection_older_than_the_capture_is_read_only_on_request(run):
    data = pcap([Link().part(15)])
    status, payloads, (error,) = run(data)
    assert (status, payloads, "--midstream" in error) == (1, {}, True)
    assert run(data, "--midstream") == (0, {name(): PAYLOADS[2:]}, [])


def test_ports_that_are_used_again_make_another_connection(run):
    packets = [
        each for at in (5, 9**9) for each in (*Link(origin=at).opening(), Link(origin=at).part())
    ]
    assert run(pcap(packets))[1] == {name(): PAYLOADS, (name()[0] + " #2", "client"): PAYLOADS}


def test_other_traffic_can_be_left_out(run):
    ours, other = Link(), Link(40001)
    data = pcap([*other.opening(), other.packet(0, b"\x80\0"), *ours.opening(), ours.part()])
    assert run(data)[::2] == (
        1,
        ["bad_frame: corrupt at offset 0: the frame code -32768 is not one of Storm's"],
    )
    assert run(data, "--port=40000") == (0, {name(): PAYLOADS}, [])


def test_what_is_held_has_a_bound(run, monkeypatch):
    monkeypatch.setattr(reassembly, "MAX_HELD_BYTES", 1000)
    link = Link()
    early = [link.part(start, start + 1) for start in range(7, len(STREAM))]
    status, payloads, (error,) = run(pcap([*link.opening(), *early, link.part(0, 7)]))
    assert (status, payloads, error[:30]) == (1, {}, "gap: gap at offset 0: 7 bytes ")


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_a_capture_that_is_cut_off_keeps_its_earlier_frames(run, writer):
    link = Link()
    data = pcap([*link.opening(), link.part(0, 15), link.part(15)], writer=writer)
    status, payloads, (error,) = run(data[:-10])
    assert (status, payloads, "cut off in a packet" in error) == (1, {name(): PAYLOADS[:2]}, True)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_a_damaged_capture_gets_a_verdict_and_no_traceback(run, random):
    link = Link(host=random.choice(["127.0.0.1", "::1"]))
    writer = random.choice([dpkt.pcap.Writer, dpkt.pcapng.Writer])
    data = bytearray(pcap([*link.opening(), link.part()], random.choice([*LINK_HEADERS]), writer))
    for _ in range(4):
        data[random.randrange(4, len(data))] = random.randrange(256)
    status, _, errors = run(data)
    assert status == bool(errors)

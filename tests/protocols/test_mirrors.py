"""Traffic as mirrors deliver it: in tunnels, with tags, and in fragments."""

import struct
import subprocess
from itertools import permutations

import pytest

import loopwarden
from loopwarden.capture.captures import Captures
from loopwarden.core.tables import Fault, Transport
from tests.frames import HMI, PLC, STRANGER, adu, ethernet, ip, tcp
from tests.protocols.decoding import decode
from tests.scripted import kinds, routine
from tests.support import batches_of, program, shared
from tests.wrappings import WRAPPINGS, fragments, udp

SEGMENT = tcp(40000, 502, payload=adu(b"\x06\x00\x07\x00\x2a"))
FRAME, WRITE = ethernet(ip(HMI, PLC, 6, SEGMENT)), [("write", "holding", 7, [42])]


def decoded(frames):
    return decode([(0, frame) for frame in frames])


@pytest.mark.parametrize("outer", WRAPPINGS)
def test_each_wrapping_alone_and_inside_a_tunnel(outer):
    for frame in WRAPPINGS[outer](FRAME), WRAPPINGS["VXLAN"](WRAPPINGS[outer](FRAME)):
        found = decoded([frame])
        assert (found.values, found.faults) == (WRITE, [])
        assert found.packets["mac"][0] == int.from_bytes(FRAME[6:12])
    assert decoded(frame[:size] for size in range(1, len(frame) - 7)).values == []


def test_fragments_in_any_order():
    for order in permutations(fragments(FRAME, 8)):
        assert decoded(order).values == WRITE


def test_fragments_of_ipv6():
    headers = (struct.pack(">BBHI", 6, 0, place, 9) for place in (24, 1))
    parts = map(bytes.__add__, headers, (SEGMENT[24:], SEGMENT[:24]))
    assert decoded(ethernet(ip("fd00::2", "fd00::5", 44, each)) for each in parts).values == WRITE


def test_a_mirror_that_divides_its_packets_is_no_fault_of_theirs():
    found = decoded(fragments(WRAPPINGS["ERSPAN II"](FRAME), 48))
    assert (found.values, found.packets["fault"][-1]) == (WRITE, Fault.NONE)


def test_fragments_that_contradict_each_other():
    other = fragments(FRAME[:-1] + b"\xff", 8)
    assert Fault.CONFLICT in decoded([other[-1], *fragments(FRAME, 8)[::-1]]).faults


def test_a_tunnel_of_a_controller_is_a_flow_whatever_it_carries(plant):
    plant.learn(routine(100))
    inner = udp("172.16.0.1", "172.16.0.2", 5, 6, bytes(20))
    tunnel = ethernet(ip(PLC, STRANGER, 47, b"\0\0\x65\x58" + inner))
    assert kinds(plant.detect(routine(60), [(30, tunnel)])) == ["new_flow"]


def test_real_wrappings_agree_with_tshark():
    paths = sorted(shared("data/captures/encapsulation").glob("*.pcap*"))
    for path in paths:
        words = [program("tshark"), "-r", path, "-d", "udp.port==31337,tzsp", "-Y", "ip"]
        words += [
            "-T",
            "fields",
            "-E",
            "occurrence=l",
            "-e",
            "frame.number",
            "-e",
            "frame.protocols",
        ]
        lines = subprocess.run(
            [*words, "-e", "ip.src", "-e", "ip.dst"], capture_output=True, text=True, check=True
        )
        rows = (line.split("\t") for line in lines.stdout.splitlines())
        theirs = {
            int(row[0]): {*row[2:]} for row in rows if not {"llc", "arp"} & {*row[1].split(":")}
        }
        hosts = decode([(0, FRAME)]).hosts
        packets = [each for batch in batches_of(Captures([path])) for each in batch.packets]
        ours = {
            number: {hosts.address(each["client"]), hosts.address(each["server"])}
            for number, each in enumerate(packets, 1)
            if each["transport"] < Transport.ARP
        }
        assert ours == theirs, path
    assert len(paths) > 10


@pytest.mark.parametrize(("name", "port"), [("udp", 21502), ("rtu_over_tcp", 21503)])
def test_modbus_of_pymodbus_over_udp_and_as_rtu(tmp_path, name, port):
    (site := tmp_path / "site.toml").write_text(f"[modbus]\nports = [{port}]")
    path = shared(f"data/captures/encapsulation/made_modbus_{name}.pcap")
    loopwarden.decode(path, site=site, messages=tmp_path / "messages.csv")
    assert len((tmp_path / "messages.csv").read_text().splitlines()) == 1 + 44

import struct

import pytest

from loopwarden.core.incidents import Severity
from tests.frames import HMI, PLC, STRANGER, SYN, Talk, ethernet, float_words, ip
from tests.scripted import LEVEL, SETPOINT, kinds, routine, seconds, tank

RESTART, LISTEN_ONLY = b"\x08\x00\x01\x00\x00", b"\x08\x00\x04\x00\x00"


def hmi():
    return Talk(port=40001).at(30.5)


def stranger(**ends):
    return Talk(STRANGER, **ends).at(30.5)


def repeated(talk, times, act):
    for number in range(times):
        act(talk, number)
    return talk


def arp_claim(address):
    claim = (
        b"\0\1\x08\0\6\4\0\2" + b"\x02\xba\xdb\xad\x00\x01" + bytes(map(int, address.split(".")))
    )
    return [(30.5, bytes(12) + b"\x08\x06" + claim + bytes(10))]


DEEDS = {
    "client": (
        stranger().read(0, tank(31)[-1].astype(int)),
        ["new_client", "new_function", "new_range"],
        f"{STRANGER} is a new client of {PLC}",
    ),
    "server": (
        Talk(server="10.0.0.6").at(30.5).read(0, [1]),
        ["new_function", "new_range", "new_server"],
        "10.0.0.6, a new server",
    ),
    "function": (hmi().ask(b"\x0b"), ["new_function"], "function 11 (get event counter)"),
    "identity": (hmi().ask(b"\x11"), ["identity_scan"], "for its identity"),
    "unit": (hmi().ask(b"\x03\0\0\0\1", unit=9), ["new_function", "new_range"], "unit 9"),
    "range": (hmi().ask(b"\x03\0\2\0\5"), ["new_range"], "holding registers 2 to 6"),
    "write": (
        hmi().write(0, 6000),
        ["new_write"],
        f"wrote 6000 to holding register 0 on unit 1 of {PLC} ({LEVEL})",
    ),
    "kind of write": (hmi().ask(b"\x16\0\3\0\0\0\0"), ["new_function"], "mask write"),
    "stranger's write": (stranger().write(3, 800), ["new_client", "rogue_write"], SETPOINT),
    "value": (
        hmi().write(3, 1200),
        ["unusual_value"],
        f"wrote 1200 to {SETPOINT}; in training it was between 800 and 820",
    ),
    "MAC": (
        Talk(port=40001, mac=b"\x02\xba\xdb\xad\0\1").at(30.5).ask(b"\x03\0\0\0\1"),
        ["new_mac"],
        "02:ba:db:ad:00:01",
    ),
    "ARP": (arp_claim(PLC), ["new_mac"], f"{PLC} appeared on a new MAC address"),
    "flow": (Talk(server_port=102).at(30.5).open(), ["new_flow"], "S7 (TCP 102)"),
    "flow from a controller": (
        Talk(PLC, "8.8.8.8", server_port=443).at(30.5).open(),
        ["new_flow"],
        "8.8.8.8",
    ),
    "ping": ([(30.5, ethernet(ip(STRANGER, PLC, 1, bytes(8))))], ["new_flow"], "ICMP"),
    "restart": (hmi().ask(RESTART), ["restart"], "restart its communications"),
    "listen only": (hmi().ask(LISTEN_ONLY), ["listen_only"], "stop answering"),
    "garbage": (hmi().open().send(b"GET / HTTP/1.0\r\n\r\n"), ["malformed"], "other than Modbus"),
    "flood": (
        repeated(hmi(), 200, lambda talk, _: talk.ask(b"\x03\0\0\0\1")),
        ["flood"],
        f"201 packets from {HMI}",
    ),
    "write burst": (
        repeated(hmi(), 20, lambda talk, _: talk.write(3, 800)),
        ["write_burst"],
        f"to {SETPOINT}",
    ),
    "exceptions": (
        repeated(hmi(), 9, lambda talk, _: talk.ask(b"\x03\0\0\0\1", b"\x83\6")),
        ["exceptions"],
        "refused 9",
    ),
    "scan": (
        repeated(
            hmi(), 30, lambda talk, number: talk.ask(struct.pack(">BHH", 3, 100 * number + 9, 1))
        ),
        ["new_range", "scan"],
        "has tried 30 address ranges",
    ),
}


@pytest.mark.parametrize("name", DEEDS)
def test_each_deed_is_one_incident_at_once(plant, name):
    talk, expected, words = DEEDS[name]
    plant.learn(routine(600))
    (incident,) = plant.detect(routine(60, seed=1), talk)
    assert kinds([incident]) == expected
    assert words in incident.summary
    assert 30.5 <= seconds(incident.start) < 30.6


def test_the_routine_and_other_hosts_business_raise_nothing(plant):
    backup = Talk("10.0.0.9", server_port=20000, port=50000).open()
    plant.learn(routine(600), backup)
    again = Talk("10.0.0.9", server_port=20000, port=50001).at(9).open().send(b"hello")
    elsewhere = Talk(STRANGER, "10.0.0.77", server_port=80).at(9).open()
    assert (
        plant.detect(routine(600, seed=1, port=41000), again, elsewhere, hmi().write(3, 850)) == []
    )


def test_ipv6_hosts_are_named(plant):
    plant.learn(routine(100, client="fd00::2", server="fd00::5"))
    intruder = Talk("fd00::bad", "fd00::5").at(5).open()
    (incident,) = plant.detect(routine(20, client="fd00::2", server="fd00::5"), intruder)
    assert incident.devices == ["fd00::5", "fd00::bad"]


def test_a_restart_alerts_even_if_it_was_learned_unless_it_is_allowed(plant):
    plant.learn(routine(100), hmi().ask(RESTART))
    (incident,) = plant.detect(routine(60), hmi().ask(RESTART))
    assert incident.severity == Severity.CRITICAL
    plant.learn(routine(100), site=f'[[allow]]\noperation = "restart"\nclient = "{HMI}"')
    assert plant.detect(routine(60), hmi().ask(RESTART)) == []
    assert kinds(plant.detect(routine(60), hmi().ask(LISTEN_ONLY))) == ["listen_only"]
    assert "restart" in kinds(plant.detect(routine(60), stranger().ask(RESTART)))


def test_a_written_value_that_is_no_number(plant):
    def setpoint(value):
        request = struct.pack(">BHHB2H", 16, 10, 2, 4, *float_words(value))
        return hmi().ask(request, request[:5])

    site = f"""[[device]]\naddress = "{PLC}"\nword_order = "high_first"
    tag = [{{ name = "DOSE", reference = 40011, type = "float32" }}]"""
    plant.learn(routine(100), setpoint(2.5), site=site)
    (incident,) = plant.detect(routine(60), setpoint(float("nan")))
    assert "wrote nan to DOSE" in incident.summary


def test_silence(plant):
    plant.learn(routine(600))
    rows, talk = tank(100), Talk()
    talk.poll(rows[:30])
    for second in range(30, 70):
        talk.at(second).ask(b"\x03\0\0\0\4")
    (incident,) = plant.detect(talk.poll(rows[70:], start=70))
    assert kinds([incident]) == ["silence"]
    assert "has not answered for 40 s" in incident.summary
    assert (round(seconds(incident.start)), round(seconds(incident.end))) == (41, 70)


def test_spoofed_sources_cannot_cause_endless_findings(plant):
    plant.learn(routine(100))
    flood = [
        Talk(f"172.16.{number >> 8}.{number & 255}").at(30 + number / 1e4).send(b"", flags=SYN)
        for number in range(5000)
    ]
    (incident,) = plant.detect(routine(60), *flood)
    assert kinds([incident]) == ["flood", "new_client"]
    assert len(incident.findings) < 300
    assert sum(each.count for each in incident.findings if each.kind == "new_client") == 5000

import loopwarden
from tests.frames import Talk
from tests.scripted import seconds


def test_visits_are_told_apart_by_visitor_and_by_pause(plant):
    first = Talk("10.6.6.6").open().read(0, [1]).at(200).write(3, 9).at(900).read(0, [1])
    second = Talk("10.7.7.7").at(100).ask(b"\3\xff\0\0\1", b"\x83\2").ask(b"\x08\0\1\0\0")
    knock = Talk("10.8.8.8").at(950).open()
    visits = loopwarden.visits(plant.capture("spool.pcap", first, second, knock))
    assert [
        (each.visitor, round(seconds(each.start)), round(seconds(each.end)), each.summary)
        for each in visits
    ] == [
        ("10.6.6.6", 0, 200, "1 write and 1 read over Modbus."),
        ("10.7.7.7", 100, 100, "1 restart command and 1 read over Modbus, 1 refused."),
        ("10.6.6.6", 900, 900, "1 read over Modbus."),
        ("10.8.8.8", 950, 950, "2 packets and no request."),
    ]
    assert visits[0].record()["actions"] == {"write": 1, "read": 1}

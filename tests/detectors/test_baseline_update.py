"""Under `learn --update`, what was normal in either period stays so."""

from tests.cip import DINT, RACK, CipTalk, reading, writing
from tests.frames import PLC, STRANGER, Talk
from tests.scripted import cip_routine, inputs, kinds, routine

LAPTOP, OTHER_PLC = "10.0.0.3", "10.0.0.4"


def test_conversations_ranges_flows_values_and_rates_are_kept(plant):
    def visit():
        laptop = Talk(LAPTOP).at(30.5).open().read(50, [1, 2]).ask(b"\x0b")
        for _ in range(40):
            laptop.write(60, 7)
        return laptop, Talk(LAPTOP, server_port=102).at(31).open()

    later = Talk(STRANGER).at(9.5).open().read(70, [3])
    plant.learn(routine(100), *visit())
    plant.learn(routine(100, seed=1), later, update=True)
    assert plant.detect(routine(60, seed=2), *visit(), later) == []
    beyond = Talk(LAPTOP).at(20.5).read(70, [3]).write(60, 900)
    assert {"new_range", "unusual_value"} <= set(kinds(plant.detect(routine(60, seed=2), beyond)))


def test_a_device_that_the_new_period_lacks_may_still_not_fall_silent(plant):
    plant.learn(routine(100), routine(100, server=OTHER_PLC))
    plant.learn(routine(200, seed=1), update=True)
    (incident,) = plant.detect(routine(60), routine(20, server=OTHER_PLC))
    assert f"has not polled {OTHER_PLC}" in incident.summary


def test_tags_and_streams_are_kept(plant):
    def visit(value):
        talk = CipTalk(LAPTOP).at(30.5).ask(*reading("Recipe[3]", DINT, 1, 2))
        return talk.ask(*writing("Batch", DINT, value))

    plant.learn(cip_routine(100), visit(7), inputs(100))
    second = inputs(100, ends=(OTHER_PLC, PLC))
    learned = plant.learn(cip_routine(100, seed=1), second, update=True)
    assert {f"{PLC}/Recipe[4]", f"{RACK}/io/{PLC}/4+0"} < {t.name for t in learned.model.plant.tags}
    day = cip_routine(100), inputs(100, connection=0x999), second
    assert plant.detect(*day, visit(7)) == []
    assert "unusual_value" in kinds(plant.detect(*day, visit(900)))

import json

import numpy as np
import pytest

import loopwarden
from loopwarden import InputError
from loopwarden.core.incidents import Severity
from loopwarden.model.file import save_model
from loopwarden.teaching.lessons import approve, undo
from loopwarden.teaching.teach import teach_model
from tests.detectors.test_incremental import fiddling, frozen, own
from tests.frames import Talk
from tests.scripted import routine
from tests.support import run

OTHER_PLC = "10.0.0.77"


def writing(start, each_second, address=3, **ends):
    talk = Talk(port=40002, **ends)
    for number in range(each_second):
        talk.at(start + 0.3 + number / 1000).write(address, 810)
    return talk


def weights(model):
    return model.states["incremental"]["weights"]


def update(plant, *talks):
    capture = plant.capture("more.pcap", *talks)
    return loopwarden.learn(capture, plant.model, update=plant.model).reading.notes


def offered(plant, model, *talks, approved=False):
    return teach_model(model, plant.capture("hostile.pcap", *talks), approved=approved)


def findings(plant, model, *talks):
    save_model(model, plant.model)
    return [(each.kind, each.severity) for each in own(plant.detect(*talks))]


def test_a_lesson_gives_low_findings_until_it_is_approved(plant):
    untaught, attack = plant.learn(routine(1200)).model, (routine(100), fiddling(20, 800))
    taught = offered(plant, untaught, fiddling(50, 820))
    assert untaught.lessons == [] and {each.status for each in taught.lessons} == {"unapproved"}
    assert findings(plant, taught.model, *attack) == [("suspected_attack", Severity.LOW)]
    approved = approve(taught.model, taught.lessons[0].id)
    assert findings(plant, approved, *attack) == [("known_attack", Severity.HIGH)]


def test_teaching_approves_what_the_monitor_had_taken(plant):
    first = offered(plant, plant.learn(routine(900)).model, fiddling(50, 820))
    assert offered(plant, first.model, fiddling(50, 820)).model is first.model
    second = offered(plant, first.model, fiddling(50, 820), approved=True)
    assert [(each.id, each.status) for each in second.model.lessons] == [
        (each.id, "approved") for each in first.lessons
    ]


def test_undoing_leaves_no_trace_and_the_same_file_does_not_bring_it_back(plant):
    before = offered(plant, plant.learn(routine(900)).model, frozen(130), approved=True).model
    taught = offered(plant, before, fiddling(50, 820), approved=True)
    model = taught.model
    assert not np.array_equal(weights(model), weights(before))
    for lesson in taught.lessons:
        model = undo(model, lesson.id)
    assert np.array_equal(weights(model), weights(before))
    again = offered(plant, model, fiddling(50, 820), approved=True)
    assert again.model is model and all("undone" in each.reason for each in again.outcomes)


def test_what_would_alarm_on_the_operator_s_rare_habit_is_refused(plant):
    """Late in training the operator wrote four times at once, where once had been the most."""
    plant.learn(routine(900), writing(800, 4))
    taught = plant.teach(writing(10, 8))
    assert {each.verdict for each in taught.outcomes} == {"refused"}
    assert all("normal window" in each.reason for each in taught.outcomes)

    reaches = {each.reach for each in plant.teach(writing(10, 300)).lessons if "writ" in each.seen}
    assert reaches == {"strong"}
    assert own(plant.detect(routine(100), writing(20, 8))) == []
    assert own(plant.detect(routine(100), writing(20, 200)))[0].explanation.tags


def test_an_update_takes_in_a_new_habit_and_device_and_keeps_the_lessons(plant):
    plant.learn(routine(900))
    ids = [each.id for each in plant.teach(frozen(130), writing(10, 30)).lessons]
    habit = routine(100), writing(20, 2)
    assert own(plant.detect(*habit))
    assert update(plant, routine(900), writing(100, 2), routine(900, server=OTHER_PLC)) == []
    assert [each.id for each in loopwarden.lessons(plant.model) if each.approved] == ids
    assert own(plant.detect(*habit)) == []
    assert own(plant.detect(frozen(270)))
    (finding,) = own(plant.detect(routine(100, server=OTHER_PLC), writing(20, 9, server=OTHER_PLC)))
    assert finding.devices == (OTHER_PLC,)


@pytest.mark.parametrize("second", [100, 800])
def test_an_update_that_holds_a_taught_attack_does_not_erase_the_lesson(plant, second):
    plant.learn(routine(900))
    lessons = plant.teach(fiddling(50, 820)).lessons
    notes = update(plant, routine(900), fiddling(second, 810))
    assert all(any(each.id in note and "undo" in note for note in notes) for each in lessons)
    assert own(plant.detect(routine(100), fiddling(20, 800)))


def test_an_unapproved_lesson_gives_way_to_an_update(plant):
    save_model(
        offered(plant, plant.learn(routine(900)).model, fiddling(50, 820)).model, plant.model
    )
    assert all("is undone" in note for note in update(plant, routine(900), fiddling(100, 810)))
    assert {each.status for each in loopwarden.lessons(plant.model)} == {"undone"}
    with pytest.raises(InputError, match="looks like normal"):
        loopwarden.lessons(plant.model, approved=[loopwarden.lessons(plant.model)[0].id])


def test_the_commands_list_and_undo(plant):
    plant.learn(routine(900))
    hostile = plant.capture("visit.pcap", Talk("10.6.6.6").at(5).write(3, 9000).read(3, [9000]))
    (lesson,) = json.loads(run("teach", plant.model, hostile, "--json").stdout)["lessons"]
    assert (lesson["verdict"], lesson["visitor"]) == ("taught", "10.6.6.6")
    listing = run("lessons", plant.model, "--undo", lesson["id"]).stdout
    assert f"{lesson['id']}  undone" in listing and "visit.pcap" in listing
    assert "no lesson 'nope'" in run("lessons", plant.model, "--undo", "nope", status=2).stderr

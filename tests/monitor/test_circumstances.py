"""Every kind of attack, in every circumstance, gives an alert that names it."""

import shutil

import pytest

import loopwarden
from loopwarden.base import snapshots
from loopwarden.monitor.analysis import Analysis
from loopwarden.monitor.store import actions
from loopwarden.monitor.store.database import Store
from tests.frames import STRANGER, save
from tests.monitor.attacks import ATTACKS, COVERED, Day
from tests.scripted import LEVEL, PUMP, ScriptedPlant, routine

# The monitor is stopped and started between the prelude and the attack.
PRELUDE, RESTART, ATTACK, END = 210, 1700, 2010, 2130
MAINTENANCE = f"""
[[maintenance]]
start = 2023-01-01T00:00:00Z
end = 2024-01-01T00:00:00Z
tags = ["{PUMP}"]
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    plant = ScriptedPlant(tmp_path_factory.mktemp("tank"))
    plant.learn(routine(3000))
    return plant.model


class Monitor:
    def __init__(self, model, folder):
        self.folder, self.state = folder, folder / "state"
        (folder / "captures").mkdir(parents=True, exist_ok=True)
        self.model = shutil.copy(model, folder / "model")

    def watch(self, records, **options):
        """The alerts about incidents."""
        events, captures = [], self.folder / "captures"
        save(captures / f"{records[0][0]}.pcap", records)
        loopwarden.watch(
            self.model, self.state, follow=captures, once=True, listener=events.append, **options
        )
        return [
            each
            for each in events
            if each["event"]["kind"] == "alert" and "incident" in each["loopwarden"]
        ]

    def act(self, kind):
        with Store(self.state) as store:
            for incident in list(loopwarden.stored_incidents(self.state)):
                actions.submit(store, "engineer", kind, incident["id"])

    def copy(self, folder):
        return Monitor(self.model, shutil.copytree(self.folder, folder))


def naming(alerts, attack):
    return [
        each
        for each in alerts
        if attack.kinds & {*each["loopwarden"]["kinds"]} and attack.name in each["message"]
    ]


def _pings(day):
    day.ping(range(PRELUDE, END, 20))


def _critical(day):
    for at in range(PRELUDE, END, 100):
        day.talk(at, "10.0.0.88").write(50, 1)


def _odd_writes(day):
    for at in range(PRELUDE, END, 100):
        day.talk(at + 0.5).write(3, 1300)


def _lasting_fault(day):
    day.rows[PRELUDE:, 3] = 2000


def _recurring(day):
    """Spikes of the level, with quiet times between."""
    for at in range(PRELUDE, RESTART, 400):
        day.rows[at : at + 5, 0] += 1500


def _once_before(attack):
    return lambda day: (_pings(day), attack.play(day, PRELUDE + 1200))


PRELUDES = {
    "alone": lambda day: None,
    "pings": _pings,
    "a critical incident": _critical,
    "odd writes": _odd_writes,
    "a lasting fault": _lasting_fault,
    "recurring trouble": _recurring,
}


def play(prelude, attack):
    day = Day(END)
    prelude(day)
    attack.play(day, ATTACK)
    return day


@pytest.mark.parametrize("circumstance", [*PRELUDES, "the same once before"])
def test_inside_other_incidents_that_were_acknowledged(model, tmp_path, circumstance):
    unheard = []
    for name, attack in ATTACKS.items():
        day = play(PRELUDES.get(circumstance) or _once_before(attack), attack)
        monitor = Monitor(model, tmp_path / name)
        assert bool(monitor.watch(day.records(end=RESTART))) == (circumstance != "alone")
        monitor.act("acknowledge")
        alerts = naming(monitor.watch(day.records(RESTART)), attack)
        stored = {each["id"]: each for each in loopwarden.stored_incidents(monitor.state)}
        if not alerts or stored[alerts[0]["loopwarden"]["incident"]]["acknowledged"]:
            unheard.append(name)
    assert unheard == []


@pytest.mark.parametrize("accepted", ATTACKS)
def test_after_an_acceptance_only_its_repeat_is_quiet(model, tmp_path, accepted):
    def prelude(day):
        ATTACKS[accepted].play(day, PRELUDE)

    first = Monitor(model, tmp_path / "first")
    assert first.watch(play(prelude, ATTACKS[accepted]).records(end=RESTART))
    first.act("accept")
    unheard = []
    for name, attack in ATTACKS.items():
        alerts = first.copy(tmp_path / name).watch(play(prelude, attack).records(RESTART))
        if name == accepted:
            assert [each["message"] for each in alerts] == []
        elif not naming(alerts, attack) and (accepted, name) not in COVERED:
            unheard.append(name)
    assert unheard == []


@pytest.mark.parametrize("change", ["maintenance", "disguise", "training", "release"])
def test_when_it_stops_just_as_the_attack_begins(model, tmp_path, monkeypatch, change):
    """The first run is cut off with the attack in its last window, which it has not judged."""
    monkeypatch.setattr(Analysis, "preview", lambda self: None)
    (site := tmp_path / "site.toml").write_text(MAINTENANCE)
    other = ScriptedPlant(tmp_path)
    other.learn(routine(3000, seed=2))
    unheard = []
    for name, attack in ATTACKS.items():
        day, monitor = play(_pings, attack), Monitor(model, tmp_path / name)
        alerts = monitor.watch(day.records(RESTART, ATTACK + 0.15))
        if change == "disguise":
            loopwarden.disguise(monitor.model, monitor.folder / "lookalike")
        elif change == "training":
            shutil.copy(other.model, monitor.model)
        elif change == "release":
            monkeypatch.setattr(snapshots, "fingerprint", lambda name=name: name)
        alerts += monitor.watch(
            day.records(ATTACK + 0.15), site=site if change == "maintenance" else None
        )
        if not naming(alerts, attack):
            unheard.append(name)
    assert unheard == []


def _pinned(column, start, end, value=None):
    def play(day):
        day.rows[start:end, column] = day.rows[start, column] if value is None else value

    return play


def _written(value, *times):
    return lambda day: [day.talk(at).write(9, value) for at in times]


SEQUELS = {
    "frozen, then pinned elsewhere": (_pinned(0, 1450, END), _pinned(0, 2010, END, 0), "reads 0"),
    "much worse at once": (_pinned(3, 1680, END, 1300), _pinned(3, 1730, END, 65535), "65535"),
    "the other side at once": (_pinned(3, 1680, END, 1300), _pinned(3, 1710, END, 0), "reads 0"),
    "frozen again soon": (_pinned(0, 1550, 1630), _pinned(0, 1850, END), "Again"),
    "silent again soon": (
        lambda day: day.unanswered.update(range(1600, 1615)),
        lambda day: day.unanswered.update(range(1850, END)),
        "Again",
    ),
    "a larger write where there is no tag": (_written(1, 1600), _written(65535, 1800), "65535"),
}


@pytest.mark.parametrize("action", ["acknowledge", "accept"])
@pytest.mark.parametrize("name", SEQUELS)
def test_what_soon_follows_on_the_same_tag(model, tmp_path, name, action):
    (first, second, words), day, monitor = SEQUELS[name], Day(END), Monitor(model, tmp_path)
    first(day)
    second(day)
    assert monitor.watch(day.records(end=RESTART))
    monitor.act(action)
    alerts = monitor.watch(day.records(RESTART))
    assert any(words in each["message"] or action == "accept" for each in alerts)


def test_work_on_a_level_hides_no_forced_pump(model, tmp_path):
    (site := tmp_path / "site.toml").write_text(MAINTENANCE.replace(PUMP, LEVEL))
    _pinned(1, 1110, 1190, 1)(day := Day(1300))
    alert, *_ = Monitor(model, tmp_path).watch(day.records(), site=site)
    assert alert["loopwarden"]["tags"][0] == PUMP


def test_rules_that_were_not_shown_are_not_accepted(model, tmp_path):
    day, monitor = Day(300), Monitor(model, tmp_path)
    day.talk(100, STRANGER).read(0, [1])
    day.talk(200, STRANGER).write(3, 65535)
    monitor.watch(day.records(end=150))
    with Store(monitor.state) as store:
        key, rules = store.run("SELECT id, rules FROM details").fetchone()
        monitor.watch(day.records(150))
        with pytest.raises(loopwarden.InputError, match="has grown"):
            actions.submit(store, "engineer", "accept", key, shown=actions.digest_of(rules))
        assert actions.pending(store) == []

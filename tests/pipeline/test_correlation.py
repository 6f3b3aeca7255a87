"""Which findings are one incident, and which of them are news."""

import pickle
from dataclasses import replace

from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.pipeline.correlation import END, Correlator
from loopwarden.pipeline.summary import alert_text


def finding(start, end=None, kind="frozen", tag="A", device="plc", **others):
    alarms = ((start * SECOND, (start if end is None else end) * SECOND),)
    explanation = Explanation(f"{tag} is {kind}", (tag,))
    plain = Finding(
        "test", kind, tag, Severity.MEDIUM, (device,), 0, alarms, 1, 1, 1.0, explanation, (tag,)
    )
    return replace(plain, at=start * SECOND, is_still=kind == "frozen", **others)


def deed(start, actor, kind="rogue_write", **others):
    return finding(start, kind=kind, actor=actor, related=(), **others)


def gathered(*findings, neighbours=None):
    ordered = sorted(findings, key=lambda each: (each.lap, each.start))
    incidents = Correlator(SECOND, neighbours).advance(ordered, END)
    return sorted(incidents, key=lambda incident: (incident.lap, incident.start))


def alerts(incident):
    return [(each.change, alert_text(each.facts)) for each in incident.news]


def test_findings_on_one_device_are_one_incident_led_by_the_first():
    first, other = gathered(
        finding(0, 50),
        finding(10, tag="B", kind="high", severity=Severity.HIGH, count=99),
        finding(20, tag="C", device="far"),
    )
    assert (first.tags, first.severity) == (["A", "B"], Severity.HIGH)
    assert first.summary == "A is frozen. B is high (at 00:00:10 UTC)."
    assert alerts(first) == [("raised", "A is frozen."), ("escalated", "B is high.")]
    assert other.tags == ["C"]


def test_trouble_follows_relations_across_devices():
    findings = finding(0, 50), finding(20, tag="C", device="far")
    assert len(gathered(*findings, neighbours={"A": {"A", "C"}, "C": {"A", "C"}})) == 1


def test_what_a_host_does_is_one_incident_until_five_quiet_minutes():
    first, other, later = gathered(
        deed(0, "x"), deed(5, "y"), deed(300, "x", "restart", device="far"), deed(601, "x")
    )
    assert [{each.actor for each in own.findings} for own in (first, other)] == [{"x"}, {"y"}]
    assert alerts(first)[1] == ("updated", "A is restart.")
    assert first.id == gathered(deed(0, "x"))[0].id != later.id


def test_a_second_episode_and_a_much_worse_value_are_news_but_no_graver():
    lasting = finding(0, 5000, kind="high", tag="B")
    (frozen,) = gathered(lasting, finding(1000, 1100), finding(2000, 2100))
    assert [text for _, text in alerts(frozen)][1:] == ["A is frozen.", "Again: A is frozen."]
    writes = (deed(100 * at, "x", score=score) for at, score in enumerate([2, 2.5, 2, 90, 80]))
    (written,) = gathered(*writes)
    assert [each.reason for each in written.facts] == ["new", "worse"]
    assert frozen.severity == written.severity == Severity.MEDIUM


def test_a_clock_that_goes_back_closes_what_is_open():
    assert len(gathered(finding(100), finding(50, lap=1))) == 2


def test_trouble_that_keeps_coming_back_becomes_one_incident():
    returns = [finding(start, start + 10, "high") for start in range(0, 40_000, 2000)]
    assert [len(each.alarms) for each in gathered(*returns)] == [1, 1, 18]


def test_a_flood_of_facts_is_few_alerts_and_none_is_dropped():
    (incident,) = gathered(*(deed(at, "x", tag=f"T{at}") for at in range(400)))
    assert len(incident.facts) == 400
    assert len(incident.news) <= 7


def test_an_incident_is_as_small_after_a_month_as_after_a_day():
    correlator, sizes = Correlator(SECOND), []
    for day in range(30):
        minutes = range(86_400 * day, 86_400 * (day + 1), 240)
        horizon = 0, minutes.stop * SECOND
        assert correlator.advance([deed(at, "x") for at in minutes], horizon) == []
        correlator.open[0].retire(horizon[1])
        sizes.append(len(pickle.dumps(correlator)))
    assert sizes[-1] < 1.1 * sizes[0]

from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.pipeline.correlation import Correlator


def finding(start, end=None, kind="frozen", tag="A", device="plc", severity=Severity.MEDIUM, lap=0):
    alarms = ((start * SECOND, (start if end is None else end) * SECOND),)
    explanation = Explanation(f"{tag} is {kind}", (tag,))
    related = (tag,)
    return Finding(
        "test", kind, tag, severity, (device,), lap, alarms, 1, 1, 0.0, explanation, related
    )


def gathered(*findings):
    correlator = Correlator(SECOND)
    incidents = correlator.advance(findings, (0, 0)) + correlator.finish()
    return sorted(incidents, key=lambda incident: (incident.lap, incident.start))


def test_findings_on_one_device_are_one_incident_with_the_gravest_first():
    first, other = gathered(
        finding(0, 50),
        finding(10, tag="B", kind="high", severity=Severity.HIGH),
        finding(20, tag="C", device="far"),
    )
    assert (first.tags, first.severity) == (["B", "A"], Severity.HIGH)
    assert first.summary == "B is high. A is frozen."
    assert other.tags == ["C"]


def test_an_incident_closes_after_five_quiet_minutes():
    first, second = gathered(finding(0, 10), finding(11, 20), finding(320), finding(621))
    assert first.alarms == ((0, 20 * SECOND), (320 * SECOND, 320 * SECOND))
    assert second.start == 621 * SECOND
    assert first.id == gathered(finding(0))[0].id != second.id


def test_a_new_kind_in_an_old_incident_raises_its_severity_or_opens_its_own():
    lasting = finding(0, 5000, severity=Severity.HIGH)
    news = [finding(1000, kind="scan", tag="B"), finding(2000, kind="flood", tag="C")]
    raised, own = gathered(lasting, *news)
    assert (raised.severity, raised.tags) == (Severity.CRITICAL, ["A", "B"])
    assert (own.severity, own.tags) == (Severity.MEDIUM, ["C"])


def test_more_of_the_same_trouble_is_no_news():
    (incident,) = gathered(finding(0, 5000), finding(1000, kind="jumping"), finding(1100, tag="B"))
    assert incident.severity == Severity.MEDIUM


def test_a_clock_that_goes_back_closes_what_is_open():
    assert len(gathered(finding(100), finding(50, lap=1))) == 2


def test_trouble_that_keeps_coming_back_becomes_one_incident():
    returns = [finding(start, start + 10) for start in range(0, 20_000, 1000)]
    incidents = gathered(*returns, finding(9500, tag="B"), finding(19_500, kind="jumping"))
    assert [len(each.alarms) for each in incidents] == [1, 1, 18, 1, 1]
    assert "learn --update" in incidents[2].summary

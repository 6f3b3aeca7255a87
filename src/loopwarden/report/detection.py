"""The report of `detect`: a timeline, and each incident's tags against what was expected."""

from pathlib import Path

from loopwarden.base.files import PathName
from loopwarden.base.progress import Progress, unseen
from loopwarden.core.incidents import Incident, Severity
from loopwarden.pipeline.detection import Detection
from loopwarden.pipeline.intake import Feed
from loopwarden.pipeline.traces import Tracer
from loopwarden.report import charts
from loopwarden.report.page import write_page

# A browser opens this many at once without delay. The gravest are chosen.
MAX_PLOTTED, MAX_LISTED = 100, 2000


def write_report(detection: Detection, output: PathName, *, progress: Progress = unseen) -> None:
    """Write one HTML file that needs no network. The input is read again for its plots."""
    gravest = sorted(detection.incidents, key=lambda incident: -incident.severity)
    listed = {incident.id for incident in gravest[:MAX_LISTED]}
    incidents = [incident for incident in detection.incidents if incident.id in listed]
    starts, ends = zip(*detection.laps, strict=True)
    axis = charts.TimeAxis(min(starts), max(ends))
    bars: dict[Severity, list[tuple[charts.Bar, Incident]]] = {
        severity: [] for severity in sorted(Severity, reverse=True)
    }
    for each in incidents:
        bars[each.severity].append((axis.bars([(each.start, each.end)])[0], each))
    write_page(
        Path(output),
        "detection.html",
        detection=detection,
        incidents=incidents,
        axis=axis,
        bars=bars,
        plots=_charts(detection, gravest[:MAX_PLOTTED], progress),
        frame=charts,
        hosts=lambda incident: list(map(detection.model.plant.host_label, incident.devices)),
    )


def _charts(
    detection: Detection, incidents: list[Incident], progress: Progress
) -> dict[str, list[charts.Chart]]:
    """By the id of each incident, from a second pass."""
    plant, tracer = detection.model.plant, Tracer(detection.model)
    traces = {each.id: list(tracer.traces(each, detection.laps[each.lap])) for each in incidents}
    wanted, horizon = [trace for own in traces.values() for trace in own], (0, 0)
    for block in Feed(plant, detection.source).blocks(progress, "Plotting") if wanted else ():
        digest, last = tracer.digest(block), (block.horizon[0], block.horizon[1] + plant.window)
        for trace in wanted:
            if (trace.lap, trace.start) <= last and horizon <= (trace.lap, trace.end):
                trace.observe(digest)
        horizon = block.horizon
    return {
        each.id: [charts.chart(tracer.plot(each, trace)) for trace in traces[each.id]]
        for each in incidents
    }

"""What is kept to show an incident: plots of its tags, and the packets around each finding."""

from contextlib import suppress
from dataclasses import dataclass, field

from loopwarden.core.hosts import Hosts
from loopwarden.core.incidents import Incident, Interval
from loopwarden.monitor.recent import PACKETS_AROUND, Recent
from loopwarden.pipeline.traces import BUCKETS, Digest, Plot, Subject, Trace, Tracer

_MOST_TRACES = 12  # For one incident, whose suspects may change.


@dataclass
class Dossier:
    """The evidence of one open incident, as far as it goes into a checkpoint."""

    traces: dict[Subject, Trace] = field(default_factory=dict)
    moments: list[int] = field(default_factory=list)  # That still want their packets, in order.
    captured_until: int = 0

    def observe(self, digest: Digest, lap: int, until: int) -> None:
        for trace in self.traces.values():
            trace.reach(until if trace.lap == lap else 0)
            trace.observe(digest)

    def plots(
        self, incident: Incident, tracer: Tracer, recent: Recent, shown: Interval
    ) -> list[Plot]:
        """`shown` is the earliest time that a new plot may show, and the least that it must."""
        plots = []
        for subject in tracer.subjects(incident):
            if subject not in self.traces and len(self.traces) < _MOST_TRACES:
                lead = tracer.lead(subject)
                start = max(incident.start - lead, shown[0])
                trace = self.traces[subject] = Trace(
                    subject, incident.lap, start, incident.start + lead // 2
                )
                trace.reach(shown[1])
                for digest in recent.digests:
                    trace.observe(digest)
            if subject in self.traces:
                plots.append(_filled(tracer.plot(incident, self.traces[subject])))
        return plots

    def captures(
        self, incident: Incident, hosts: Hosts, recent: Recent, now: int
    ) -> dict[int, bytes]:
        """The packets around each moment that no earlier capture holds, by that moment."""
        starts = (
            each.start for each in (*incident.findings, *(fact.finding for fact in incident.facts))
        )
        later = (each for each in (*starts, *self.moments) if each > self.captured_until)
        self.moments, found = sorted(set(later)), dict[int, bytes]()
        keys = []
        for device in incident.devices if self.moments else ():
            with suppress(ValueError):  # An IPv6 host that has been forgotten has no address.
                keys.append(hosts.key(device))
        while self.moments:
            moment = self.moments[0]
            excerpt = recent.capture(keys, moment, self.captured_until, f"Incident {incident.id}")
            found |= {moment: excerpt.capture} if excerpt.capture else {}
            if excerpt.can_grow and now <= moment + PACKETS_AROUND:
                break
            self.captured_until = excerpt.end
            self.moments = [each for each in self.moments if each > excerpt.end]
        return found

    def give_up_before(self, time: int) -> None:
        """After a restart the packets up to then are gone, and those stored must stay."""
        self.captured_until = max(self.captured_until, time)


def _filled(plot: Plot) -> Plot:
    """Without most of the time that has not come yet."""
    used = max((at for at, value in enumerate(plot.low) if value is not None), default=BUCKETS)
    last = max((end for _, end in plot.alarms), default=plot.start)
    used = max(used, (last - plot.start) * BUCKETS // (plot.end - plot.start))
    size = min(used + used // 20 + 2, BUCKETS)
    return plot._replace(
        end=plot.start + (plot.end - plot.start) * size // BUCKETS,
        low=plot.low[:size],
        high=plot.high[:size],
        written=plot.written[:size],
        expected=plot.expected[:size],
    )

"""The monitor's state in Prometheus's text format."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from loopwarden.base.times import SECOND
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.listings import open_by_severity

_COUNTERS = {
    "packets": "Packets read since the monitor started.",
    "judged": "Messages or values judged since the monitor started.",
    "drops": "Packets that the kernel dropped since the monitor started.",
}


class _Metrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        status = self._store.note("status", {})
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"loopwarden_{name}", meaning, status.get(name, 0))
        for name, meaning, value in (
            ("alive_timestamp_seconds", "When it last ran.", status.get("time", 0) / SECOND),
            ("data_timestamp_seconds", "Of the latest data.", status.get("latest", 0) / SECOND),
            ("model_revision", "The revision in use.", status.get("revision", 0)),
            ("store_bytes", "The size of what is stored.", self._store.used_bytes()),
        ):
            yield GaugeMetricFamily(f"loopwarden_{name}", meaning, value)
        counts = {str(each): count for each, count in open_by_severity(self._store).items()}
        passing = {check: not trouble for check, trouble in status.get("checks", {}).items()}
        for name, meaning, label, values in (
            ("open_incidents", "Incidents that are open.", "severity", counts),
            ("healthy", "Whether a health check passes.", "check", passing),
            (
                "queued_alerts",
                "Alerts that wait for an output.",
                "output",
                status.get("queued", {}),
            ),
        ):
            family = GaugeMetricFamily(f"loopwarden_{name}", meaning, labels=[label])
            for key, value in values.items():
                family.add_metric([key], value)
            yield family


def exposition(store: Store) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Metrics(store))
    return generate_latest(registry)

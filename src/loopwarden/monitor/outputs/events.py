"""What outputs are told, as documents of the Elastic Common Schema."""

import socket
import time
from collections.abc import Mapping
from typing import Any

from loopwarden.base.times import iso
from loopwarden.core.incidents import Incident, News, suspects
from loopwarden.monitor.outputs.techniques import FRAMEWORK, techniques
from loopwarden.pipeline.summary import alert_text

Event = dict[str, Any]

_ECS_VERSION = "8.17.0"
_SEVERITIES = {"info": 0, "low": 21, "medium": 47, "high": 73, "critical": 99}
_MOST_NAMES = 50


def _event(kind: str, action: str, severity: str, message: str, key: str = "") -> Event:
    now = time.time_ns()
    return {
        "@timestamp": iso(now),
        "ecs": {"version": _ECS_VERSION},
        "message": message,
        "event": {
            "id": key or f"{action}-{now}",
            "kind": kind,
            "category": ["host"],
            "type": ["info"],
            "action": action,
            "module": "loopwarden",
            "severity": _SEVERITIES[severity],
            "reason": message,
            "created": iso(now),
        },
        "log": {"level": severity},
        "observer": {"type": "ids", "product": "Loopwarden", "hostname": socket.gethostname()},
    }


def of_news(incident: Incident, news: News) -> Event:
    """An alert. It names only what is new, and its id is the same whenever it is sent again."""
    findings = [fact.finding for fact in news.facts]
    key = f"{incident.id}-{min(fact.id for fact in news.facts)}"
    event = _event(
        "alert", f"incident-{news.change}", str(news.severity), alert_text(news.facts), key
    )
    event["@timestamp"] = iso(min(each.start for each in findings))
    about = {"id": incident.id, "start": iso(incident.start), "severity": str(news.severity)}
    return _about(event, about, [each.record() for each in findings], suspects(findings))


def of_closing(record: Mapping[str, Any]) -> Event:
    event = _event("event", "incident-closed", "info", record["summary"], f"{record['id']}-closed")
    event["@timestamp"] = event["event"]["end"] = record["end"]
    return _about(event, record, record["findings"], record["tags"])


def _about(
    event: Event, incident: Mapping[str, Any], findings: list[Any], tags: list[str]
) -> Event:
    event["event"] |= {"category": ["intrusion_detection"], "start": incident["start"]}
    kinds = sorted({finding["kind"] for finding in findings})
    if found := techniques(kinds):
        technique: dict[str, Any] = {
            "id": list(dict.fromkeys(each.split(".")[0] for each in found))
        }
        if narrower := [each for each in found if "." in each]:
            technique["subtechnique"] = {"id": narrower}
        event["threat"] = {"framework": FRAMEWORK, "technique": technique}
    devices = list(dict.fromkeys(device for each in findings for device in each["devices"]))
    if addresses := [device for device in devices if " " not in device]:
        event["related"] = {"ip": addresses[:_MOST_NAMES]}
    event["loopwarden"] = {
        "incident": incident["id"],
        "severity": incident["severity"],
        "kinds": kinds,
        "detectors": sorted({finding["detector"] for finding in findings}),
        "tags": tags[:_MOST_NAMES],
        "devices": devices[:_MOST_NAMES],
    }
    return event


def of_health(check: str, trouble: str | None) -> Event:
    if trouble:
        event = _event("alert", "health-failed", "medium", trouble)
    else:
        event = _event("event", "health-restored", "info", f"The check of {check} passes again.")
    return event | {"loopwarden": {"check": check}}


def heartbeat(troubles: int) -> Event:
    state = f"Failing health checks: {troubles}." if troubles else "All health checks pass."
    return _event("metric", "heartbeat", "info", f"The monitor is running. {state}")

"""What outputs are told, as documents of the Elastic Common Schema."""

import socket
import time
from collections.abc import Mapping
from typing import Any, Literal

from loopwarden.base.times import iso
from loopwarden.monitor.outputs.techniques import FRAMEWORK, techniques

Event = dict[str, Any]
Change = Literal["raised", "escalated", "closed"]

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


def of_incident(record: Mapping[str, Any], change: Change) -> Event:
    """`event.id` is the same whenever the same news is sent again."""
    severity, is_over = record["severity"], change == "closed"
    key = f"{record['id']}-{change if is_over else severity}"
    kind, action = "event" if is_over else "alert", f"incident-{change}"
    event = _event(kind, action, "info" if is_over else severity, record["summary"], key)
    event["@timestamp"] = record["start" if change == "raised" else "end"]
    event["event"] |= {"category": ["intrusion_detection"], "start": record["start"]}
    event["event"] |= {"end": record["end"]} if is_over else {}
    kinds = sorted({finding["kind"] for finding in record["findings"]})
    if found := techniques(kinds):
        event["threat"] = {"framework": FRAMEWORK, "technique": {"id": found}}
    if addresses := [device for device in record["devices"] if " " not in device]:
        event["related"] = {"ip": addresses[:_MOST_NAMES]}
    names = {name: record[name][:_MOST_NAMES] for name in ("detectors", "tags", "devices")}
    event["loopwarden"] = {"incident": record["id"], "severity": severity, "kinds": kinds, **names}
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

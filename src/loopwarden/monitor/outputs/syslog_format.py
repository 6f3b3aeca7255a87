"""Events as syslog messages (RFC 5424), whose text may be ArcSight's Common Event Format."""

import os
import re
from datetime import datetime
from importlib.metadata import version

from loopwarden.base.text import printable
from loopwarden.monitor.outputs.events import Event
from loopwarden.monitor.outputs.techniques import techniques

_FACILITY = 16  # local0
_LEVELS = {"critical": 2, "high": 3, "medium": 4, "low": 5, "info": 6}
_CEF_SEVERITIES = {"critical": 10, "high": 8, "medium": 5, "low": 3, "info": 0}
_ELEMENT = "loopwarden@32473"  # The enterprise number that RFC 5612 sets aside.
# In bytes. Together they stay within the 8 kB that receivers take by default.
_LONGEST_TEXT, _LONGEST_FIELD, _LONGEST_NAME = 1000, 300, 200


def message(event: Event, as_cef: bool) -> bytes:
    priority = 8 * _FACILITY + _LEVELS[event["log"]["level"]]
    host = re.sub(r"[^!-~]", "_", event["observer"]["hostname"])[:255] or "-"
    header = f"<{priority}>1 {event['@timestamp']} {host} loopwarden {os.getpid()}"
    values = {name: _escaped(value, '"]') for name, value in _fields(event).items()}
    fields = " ".join(f'{name}="{value}"' for name, value in values.items())
    text = _cef(event) if as_cef else _cut(event["message"], _LONGEST_TEXT)
    return f"{header} {event['event']['action']} [{_ELEMENT} {fields}] {text}".encode()


def _fields(event: Event) -> dict[str, str]:
    own = event.get("loopwarden", {})
    fields = {
        "id": event["event"]["id"],
        **{name: own.get(name, "") for name in ("incident", "severity", "check")},
        **{name: ",".join(own.get(name, ())) for name in ("tags", "devices", "kinds")},
        "techniques": ",".join(techniques(own.get("kinds", ()))),
    }
    return {name: _cut(value, _LONGEST_FIELD) for name, value in fields.items() if value}


def _cef(event: Event) -> str:
    fields = _fields(event)
    header = (
        *("CEF:0", "Loopwarden", "Loopwarden", version("loopwarden"), event["event"]["action"]),
        *(_cut(event["message"], _LONGEST_NAME), str(_CEF_SEVERITIES[event["log"]["level"]])),
    )
    extension = {
        "rt": f"{datetime.fromisoformat(event['@timestamp']).timestamp() * 1000:.0f}",
        "msg": _cut(event["message"], _LONGEST_TEXT),
    }
    for number, name in enumerate(("id", "incident", "tags", "devices", "techniques"), 1):
        if name in fields:
            extension |= {f"cs{number}Label": name, f"cs{number}": fields[name]}
    pairs = " ".join(f"{key}={_escaped(value, '=')}" for key, value in extension.items())
    return "|".join([*(_escaped(field, "|") for field in header), pairs])


def _cut(text: str, size: int) -> str:
    return printable(text).encode()[:size].decode(errors="ignore")


def _escaped(text: str, special: str) -> str:
    return re.sub(f"([{re.escape(special)}\\\\])", r"\\\1", text)

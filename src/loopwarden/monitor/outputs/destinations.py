"""Opens the outputs that the settings name."""

from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.monitor.outputs.contract import Destination
from loopwarden.monitor.outputs.json_lines import JsonLines
from loopwarden.monitor.outputs.mail import Mail
from loopwarden.monitor.outputs.syslog import Syslog
from loopwarden.site.file import Outputs


def open_outputs(settings: Outputs) -> list[Destination]:
    if settings.cef and not settings.syslog:
        raise InputError("CEF is sent over syslog: give --syslog too")
    outputs: list[Destination] = []
    if settings.jsonl:
        outputs.append(JsonLines(Path(settings.jsonl)))
    if settings.syslog:
        outputs.append(Syslog(settings))
    if settings.webhook:
        # Imported late, so that other monitors do without the memory of its library.
        from loopwarden.monitor.outputs.webhook import Webhook

        outputs.append(Webhook(settings))
    if settings.mail:
        outputs.append(Mail(settings))
    return outputs

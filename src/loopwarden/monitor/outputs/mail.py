"""Sends alerts as e-mail, for those who have no SIEM."""

import re
import smtplib
import socket
from email.message import EmailMessage
from email.utils import formatdate

from loopwarden.base.errors import InputError
from loopwarden.base.loopback import is_loopback
from loopwarden.base.text import listed, printable
from loopwarden.monitor.outputs.contract import (
    TIMEOUT_SECONDS,
    RefusedError,
    parse_address,
    read_secret,
    tls_context,
)
from loopwarden.monitor.outputs.events import Event
from loopwarden.site.file import Outputs

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_LONGEST_SUBJECT = 160
_PERMANENT = 500


class Mail:
    """A mail server. Events that are no alerts, such as heartbeats, are not sent."""

    batch = 1

    def __init__(self, settings: Outputs) -> None:
        url = parse_address(str(settings.mail), *_PORTS)
        self._scheme, self._place = url.scheme, (str(url.hostname), url.port or _PORTS[url.scheme])
        self._sender = settings.mail_from or f"loopwarden@{socket.gethostname()}"
        self._recipients, self._tls = list(settings.mail_to), tls_context(settings)
        if not self._recipients:
            raise InputError("mail needs a recipient: give --mail-to, or mail_to under [outputs]")
        for address in (self._sender, *self._recipients):
            if not re.fullmatch(r"[\w.+'=-]+@[\w.-]+", address, re.ASCII):
                raise InputError(f"{address!r} is not an e-mail address like name@example.org")
        if bool(settings.mail_user) != bool(settings.mail_password_file):
            raise InputError("give both mail_user and mail_password_file, or neither")
        self._login = None
        if settings.mail_user and settings.mail_password_file:
            if url.scheme == "smtp+plain":
                raise InputError("a password for mail is sent only over smtp:// or smtps://")
            self._login = settings.mail_user, read_secret(settings.mail_password_file)
        self.name = f"mail {self._place[0]}:{self._place[1]}"

    def send(self, events: list[Event]) -> None:
        if events[0]["event"]["kind"] != "alert":
            return
        with self._connect() as server:
            server.ehlo()
            is_optional = is_loopback(self._place[0]) and not server.has_extn("starttls")
            if self._scheme == "smtp" and not is_optional:
                server.starttls(context=self._tls)
            if self._login:
                server.login(*self._login)
            try:
                refused = server.send_message(self._message(events[0]))
            except smtplib.SMTPDataError as error:
                if error.smtp_code < _PERMANENT:
                    raise
                raise RefusedError(f"it answered with code {error.smtp_code}") from error
        if refused:
            raise RefusedError(f"it took no mail for {listed(list(refused))}")

    def _connect(self) -> smtplib.SMTP:
        host, port = self._place
        name = socket.gethostname()  # The library would wait for a name server.
        if self._scheme == "smtps":
            return smtplib.SMTP_SSL(host, port, name, timeout=TIMEOUT_SECONDS, context=self._tls)
        return smtplib.SMTP(host, port, name, timeout=TIMEOUT_SECONDS)

    def _message(self, event: Event) -> EmailMessage:
        own, text, level = event["loopwarden"], printable(event["message"]), event["log"]["level"]
        message = EmailMessage()
        message["From"], message["To"] = self._sender, ", ".join(self._recipients)
        # A header that held `=?` would be decoded, and could then hold anything.
        subject = f"[Loopwarden] {level.upper()}: {text}".replace("=?", "= ?")
        message["Subject"] = subject[:_LONGEST_SUBJECT]
        message["Date"], message["Auto-Submitted"] = formatdate(usegmt=True), "auto-generated"
        message["Message-ID"] = f"<{event['event']['id']}@loopwarden.invalid>"
        if "incident" in own:  # So that one incident is one thread.
            message["References"] = f"<{own['incident']}@loopwarden.invalid>"
        details = {
            "Event": event["event"]["action"],
            "Time": event["@timestamp"],
            "Incident": own.get("incident"),
            "Tags": ", ".join(own.get("tags", ())),
            "Devices": ", ".join(own.get("devices", ())),
            "Monitor": event["observer"]["hostname"],
        }
        lines = (f"{name}: {printable(value)}" for name, value in details.items() if value)
        message.set_content("\n".join([text, "", *lines]), cte="quoted-printable")
        return message

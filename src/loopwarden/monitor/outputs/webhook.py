"""Posts events to a URL, through the proxy that the environment names."""

import hashlib
import json
import logging
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from loopwarden.base.errors import InputError
from loopwarden.base.loopback import is_loopback
from loopwarden.monitor.outputs.contract import (
    TIMEOUT_SECONDS,
    BusyError,
    RefusedError,
    parse_address,
    read_secret,
    tls_context,
)
from loopwarden.monitor.outputs.events import Event
from loopwarden.site.file import Outputs

# These object to the event itself. Any other failure may pass, or be mended.
_REFUSALS = 400, 409, 413, 415, 422
_LONGEST_PAUSE = 3600.0


class Webhook:
    """A URL to which each event is posted."""

    batch = 1

    def __init__(self, settings: Outputs) -> None:
        address = str(settings.webhook)
        url = parse_address(address, "https", "http")
        self._url, self._tls = url.geturl(), tls_context(settings)
        self._is_local = is_loopback(str(url.hostname))
        self._headers = {"Content-Type": "application/json", "User-Agent": "Loopwarden"}
        if settings.webhook_token_file:
            if url.scheme != "https" and not self._is_local:
                raise InputError("a webhook's token is sent only over https, or on loopback")
            self._headers["Authorization"] = f"Bearer {read_secret(settings.webhook_token_file)}"
        self.name = f"webhook {url.netloc} ({hashlib.sha256(address.encode()).hexdigest()[:6]})"
        logging.getLogger("httpx").setLevel(logging.WARNING)  # It would log the URL's secrets.

    def send(self, events: list[Event]) -> None:
        try:
            with httpx.stream(
                "POST",
                self._url,
                content=json.dumps(events[0]),
                headers=self._headers,
                timeout=TIMEOUT_SECONDS,
                verify=self._tls,
                trust_env=not self._is_local,
            ) as answer:
                status, pause = answer.status_code, answer.headers.get("Retry-After")
        except httpx.TransportError as error:
            raise OSError(str(error) or "it gave no answer") from error
        cause = f"it answered with status {status}"
        if answer.is_success:
            return
        if status in _REFUSALS:
            raise RefusedError(cause)
        raise BusyError(cause, min(_seconds(pause), _LONGEST_PAUSE)) if pause else OSError(cause)


def _seconds(retry_after: str) -> float:
    """
    >>> _seconds("120"), _seconds("Wed, 21 Oct 2015 07:28:00 GMT"), _seconds("soon")
    (120.0, 0.0, 0.0)
    """
    with suppress(ValueError, OverflowError):
        if retry_after.isdecimal():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0.0)
    return 0.0

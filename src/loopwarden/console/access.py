"""Who may see the console: the checks that every request passes before any page is made."""

import logging
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote

from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from loopwarden.base.errors import InputError
from loopwarden.monitor.store import tokens
from loopwarden.monitor.store.database import Store

_log = logging.getLogger(__name__)
_IDLE_SECONDS = 12 * 3600
_MOST_SESSIONS, _LARGEST_FORM = 1000, 32 << 10
_PUBLIC = ("/login", "/static/console.css", "/static/console.js", "/static/icon.svg")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass
class Session:
    """One browser that has signed in."""

    token_digest: str
    secret: str = field(default_factory=secrets.token_urlsafe)  # Every form must repeat it.
    used: float = field(default_factory=time.monotonic)


class Sessions:
    """In memory, so that people can sign in while the disk is full."""

    def __init__(self) -> None:
        self._open: dict[str, Session] = {}

    def begin(self, request: Request, response: Response, token_digest: str) -> None:
        key = secrets.token_urlsafe()
        self._open = dict([*self._open.items(), (key, Session(token_digest))][-_MOST_SESSIONS:])
        is_secure = request.url.scheme == "https"
        response.set_cookie(
            _cookie(request), key, secure=is_secure, httponly=True, samesite="strict"
        )

    def end(self, request: Request) -> None:
        self._open.pop(request.cookies.get(_cookie(request), ""), None)

    def of(self, request: Request) -> Session | None:
        session = self._open.get(request.cookies.get(_cookie(request), ""))
        if session is None or time.monotonic() - session.used > _IDLE_SECONDS:
            return None
        session.used = time.monotonic()
        return session


def _cookie(request: Request) -> str:
    """Browsers share cookies among the ports of a host."""
    return f"loopwarden-{request.scope['server'][1]}"


class AccessControl(BaseHTTPMiddleware):
    """Leaves `user`, `session` and `form` in the request's state."""

    def __init__(
        self, app: ASGIApp, state: Path, hosts: Collection[str], sessions: Sessions
    ) -> None:
        super().__init__(app)
        self._state, self._hosts, self._sessions = state, hosts, sessions

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        try:
            response = await self._refusal(request) or await call_next(request)
        except InputError as error:
            _log.error("%s", error)
            response = PlainTextResponse(
                "The store cannot be read. The console's log says why.", 503
            )
        response.headers.update(_HEADERS)
        return response

    async def _refusal(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if name.strip("[]") not in self._hosts:
            return PlainTextResponse("Unknown host name; start the console with --host-name.", 400)
        session = request.state.session = self._sessions.of(request)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        is_reading = request.method in ("GET", "HEAD")
        token_digest = session and session.token_digest
        if is_reading and scheme.lower() == "bearer":
            token_digest = tokens.digest(bearer)
        request.state.user = token_digest and await run_in_threadpool(self._holder, token_digest)
        if not (request.state.user or path in _PUBLIC):
            if is_reading and "text/html" in request.headers.get("accept", ""):
                return RedirectResponse(f"/login?next={quote(path)}", 303)
            return PlainTextResponse("Sign in first.", 401, {"WWW-Authenticate": "Bearer"})
        if is_reading:
            return None
        size = request.headers.get("content-length", "")
        if (
            not size.isdecimal()
            or int(size) > _LARGEST_FORM
            or "transfer-encoding" in request.headers
        ):
            return PlainTextResponse("The form is too large.", 413)
        form = request.state.form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        own_origin = f"{request.scope['scheme']}://{host}"
        is_ours = request.headers.get("origin", own_origin).lower() == own_origin
        if session and path != "/login":
            is_ours &= secrets.compare_digest(
                form.get("secret", "").encode(), session.secret.encode()
            )
        return None if is_ours else PlainTextResponse("This form is not the console's own.", 403)

    def _holder(self, token_digest: str) -> tokens.User | None:
        with Store(self._state) as store:
            return tokens.holder(store, token_digest)

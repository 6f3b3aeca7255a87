"""The console's routes."""

import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, PackageLoader
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from loopwarden.base.errors import InputError
from loopwarden.console import pages
from loopwarden.console.access import AccessControl, Sessions
from loopwarden.core.incidents import Severity
from loopwarden.monitor import metrics
from loopwarden.monitor.store import actions, listings, tokens
from loopwarden.monitor.store.database import Store, StoreError
from loopwarden.report import charts, page

Handler = Callable[[Store, Request], Response]

_templates = page.templates.overlay(
    loader=ChoiceLoader([PackageLoader("loopwarden.console"), PackageLoader("loopwarden.report")]),
    cache_size=100,
)
_STATIC = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_PAGES = {
    "/": pages.overview,
    "/incidents": pages.incidents,
    "/incidents/{key}": pages.incident,
    "/devices": pages.devices,
    "/tags": pages.tags,
    "/decoy": pages.decoy,
    "/coverage": pages.coverage,
    "/audit": pages.audit,
}


def create_app(state: Path, hosts: Collection[str]) -> Starlette:
    sessions = Sessions()

    def route(path: str, handler: Handler, method: str = "GET") -> Route:
        def endpoint(request: Request) -> Response:
            with Store(state) as store:
                try:
                    return handler(store, request)
                except HTTPException as error:
                    return _error(store, request, error)

        return Route(path, endpoint, methods=[method])

    routes = [
        *(route(path, partial(_page, show)) for path, show in _PAGES.items()),
        route("/incidents/{key}/packets", _packets),
        route("/actions", _act, "POST"),
        route("/login", partial(_render, "sign_in", context={"is_refused": False})),
        route("/login", partial(_sign_in, sessions), "POST"),
        route("/logout", partial(_sign_out, sessions), "POST"),
        route("/metrics", _metrics),
        *(route(f"/static/{name}", partial(_static, name)) for name in _STATIC),
        route("/{rest:path}", _nothing),
    ]
    return Starlette(routes=routes, middleware=[Middleware(AccessControl, state, hosts, sessions)])


def _when(time: int | str) -> str:
    return time[:19].replace("T", " ") if isinstance(time, str) else page.when(time)


def _render(
    name: str, store: Store, request: Request, context: dict[str, Any], status: int = 200
) -> Response:
    user, session = request.state.user, request.state.session
    shared = {
        "user": user,
        "secret": session.secret if session else "",
        "path": request.scope["path"],
        "filters": request.query_params,
        "to_page": lambda number: f"?{urlencode({**request.query_params, 'page': number})}",
        "may": lambda kind: actions.may(user.role, kind),
        "status": listings.status(store) if user else None,
        "counts": listings.counts(store) if user else None,
        "when": _when,
        "frame": charts,
        "kinds_of_action": actions.VERBS,
        "severities": list(Severity),
    }
    text = _templates.get_template(f"console_{name}.html").render(shared | context)
    return Response(text.encode(errors="backslashreplace"), status, media_type="text/html")


def _page(
    show: Callable[[Store, Request], pages.Context], store: Store, request: Request
) -> Response:
    return _render(show.__name__, store, request, show(store, request))


def _error(store: Store, request: Request, error: HTTPException) -> Response:
    return _render("error", store, request, {"error": error}, error.status_code)


def _nothing(store: Store, request: Request) -> Response:
    raise HTTPException(404, "There is no such page.")


def _static(name: str, store: Store, request: Request) -> Response:
    return Response(_templates.get_template(name).render(), media_type=_STATIC[name])


def _metrics(store: Store, request: Request) -> Response:
    return Response(metrics.exposition(store), media_type="text/plain; version=0.0.4")


def _packets(store: Store, request: Request) -> Response:
    key = request.path_params["key"]
    if not (content := listings.packets(store, key)):
        raise HTTPException(404, "No packets are stored for this incident.")
    headers = {"Content-Disposition": f'attachment; filename="incident-{key}.pcapng"'}
    return Response(content, headers=headers, media_type="application/x-pcapng")


def _back_to(path: str) -> RedirectResponse:
    return RedirectResponse(path if re.fullmatch(r"(/\w+)+", path, re.ASCII) else "/", 303)


def _sign_in(sessions: Sessions, store: Store, request: Request) -> Response:
    digest = tokens.digest(request.state.form.get("token", ""))
    if tokens.holder(store, digest) is None:
        return _render("sign_in", store, request, {"is_refused": True}, 401)
    response = _back_to(request.query_params.get("next", ""))
    sessions.begin(request, response, digest)
    return response


def _sign_out(sessions: Sessions, store: Store, request: Request) -> Response:
    sessions.end(request)
    return _back_to("/login")


def _act(store: Store, request: Request) -> Response:
    user, form = request.state.user, request.state.form
    if (kind := form.get("kind")) not in actions.VERBS:
        raise HTTPException(400, "There is no such action.")
    if not actions.may(user.role, kind):
        raise HTTPException(403, f"This needs the role of an {actions.VERBS[kind].role}.")
    try:
        given = (form.get(name, "") for name in ("target", "text", "shown"))
        actions.submit(store, user.name, kind, *given)
    except InputError as error:
        raise HTTPException(400, str(error)) from error
    except StoreError as error:
        raise HTTPException(503, f"This could not be stored: {error}.") from error
    return _back_to(form.get("back", ""))

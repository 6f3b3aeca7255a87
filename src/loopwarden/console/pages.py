"""A function for each page: from the store and the request to what its template shows."""

import json
from collections import Counter, defaultdict
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from loopwarden.base.times import SECOND
from loopwarden.detectors import DETECTORS
from loopwarden.monitor.outputs.techniques import FRAMEWORK, techniques
from loopwarden.monitor.store import actions, listings
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.revisions import recent_revisions
from loopwarden.report import charts

Context = dict[str, Any]
_NO_PLANT: Context = {"has_traffic": False, "devices": [], "clients": [], "names": {}, "tags": []}
_SKETCH_WIDTH, _SKETCH_HEIGHT = 180, 26
_DAY = 86_400 * SECOND


def overview(store: Store, request: Request) -> Context:
    end = store.note("status", {}).get("latest", 0)
    window = store.note("plant", {}).get("window", 1)
    axis = charts.TimeAxis(end - _DAY * (1 if window < 600 else 30), end)
    intervals = listings.intervals(store, axis.start, axis.end).items()
    return {
        "open": listings.latest(store, "open", 10),
        "recent": listings.latest(store, "", 8),
        "plant": store.note("plant", _NO_PLANT),
        "axis": axis,
        "bars": {each: [(bar, None) for bar in axis.bars(own)] for each, own in intervals},
    }


def incidents(store: Store, request: Request) -> Context:
    return {
        "listing": listings.incidents(store, request.query_params),
        "detectors": [(name, name) for name in DETECTORS],
    }


def incident(store: Store, request: Request) -> Context:
    key = request.path_params["key"]
    if (row := listings.incident(store, key)) is None:
        raise HTTPException(404, "There is no such incident. Retention may have removed it.")
    record = json.loads(row["record"])
    return {
        "incident": row,
        "record": record,
        "charts": [charts.chart(plot) for plot in listings.plots(row)],
        "facts": listings.latest_facts(store, key, 10),
        "rules": [rule["text"] for rule in json.loads(row["rules"])],
        "shown": actions.digest_of(row["rules"]),
        "history": actions.history(store, key),
        "waiting": actions.waiting(store).get(key),
        "names": store.note("plant", _NO_PLANT)["names"],
        "techniques": techniques(finding["kind"] for finding in record["findings"]),
        "framework": FRAMEWORK,
    }


def devices(store: Store, request: Request) -> Context:
    plant = store.note("plant", _NO_PLANT)
    talks = store.note("talks", {"conversations": [], "flows": [], "skipped": {}, "since": None})
    partners = defaultdict(list)
    for each in talks["conversations"]:
        partners[each["server"]].append(each["client"])
    return {
        "plant": plant,
        "known": {*plant["devices"], *plant["clients"]},
        "tag_counts": Counter(tag["device"] for tag in plant["tags"]),
        "partners": partners,
        "talks": talks,
    }


def tags(store: Store, request: Request) -> Context:
    plant, values = store.note("plant", _NO_PLANT), store.note("values", [])
    if len(values) != len(plant["tags"]):
        values = [[]] * len(plant["tags"])
    text, kind = (request.query_params.get(name, "").strip().casefold() for name in ("q", "kind"))
    found = [
        (tag, own)
        for tag, own in zip(plant["tags"], values, strict=True)
        if text
        in f"{tag['name']} {tag['device']} {plant['names'].get(tag['device'], '')}".casefold()
        and kind in ("", tag["kind"])
    ]
    return {
        "listing": listings.sliced(found, request.query_params),
        "kinds": sorted({(tag["kind"], tag["kind"]) for tag in plant["tags"]}),
        "names": plant["names"],
        "sketch": _sketch,
    }


def _sketch(values: list[float | None]) -> str:
    """The points of a small SVG polyline."""
    known = [(at, value) for at, value in enumerate(values) if value is not None]
    low, high = (pick((value for _, value in known), default=0) for pick in (min, max))
    step = _SKETCH_WIDTH / max(len(values) - 1, 1)
    shares = ((at, (value - low) / (high - low) if high > low else 0.5) for at, value in known)
    return " ".join(
        f"{at * step:.1f},{2 + (1 - share) * (_SKETCH_HEIGHT - 4):.1f}" for at, share in shares
    )


def decoy(store: Store, request: Request) -> Context:
    return {
        "lessons": store.note("lessons", [])[::-1],
        "waiting": actions.waiting(store),
        "listing": listings.visits(store, request.query_params),
    }


def coverage(store: Store, request: Request) -> Context:
    return {"coverage": store.note("coverage")}


def audit(store: Store, request: Request) -> Context:
    rules: dict[str, list[str]] = {}
    for rule in store.note("acceptances", []):
        rules.setdefault(rule["incident"], []).append(rule["text"])
    return {
        "listing": listings.audit_trail(store, request.query_params),
        "revisions": recent_revisions(store, 20),
        "accepted": rules,
        "waiting": actions.waiting(store),
    }

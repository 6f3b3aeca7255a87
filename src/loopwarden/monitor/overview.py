"""What the console shows of the plant, as notes in the store."""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from loopwarden.core.plant import Kind, Plant
from loopwarden.monitor.recent import Recent
from loopwarden.monitor.store.database import Store
from loopwarden.pipeline.census import Census
from loopwarden.pipeline.traces import listed_values

_MOST_TALKS = 500
_MOST_POINTS, _MOST_VALUES = 90, 20_000  # In one tag's sketch, and in all of them.


def of_plant(plant: Plant) -> dict[str, Any]:
    description, profiles = plant.description, plant.profiles
    columns = (profiles[name].tolist() for name in ("kind", "low", "high"))
    return {
        "has_traffic": plant.has_traffic,
        "window": description.window_seconds,
        "trained_seconds": plant.trained_windows * description.window_seconds,
        "devices": description.devices,
        "clients": description.clients,
        "names": description.host_names,
        "tags": [
            {
                "name": tag.name,
                "device": tag.device,
                "kind": Kind(kind).name.lower(),
                "units": tag.units,
                "usual": tag.show_range(low, high),
            }
            for tag, kind, low, high in zip(plant.tags, *columns, strict=True)
        ],
    }


def of_values(recent: Recent) -> list[list[float | None]]:
    """For each tag, a few of its recent values. The last is the latest."""
    parts = [digest.values for digest in recent.digests if len(digest.values)]
    if not parts:
        return []
    values = np.vstack(parts)[-900:]
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    points = min(_MOST_POINTS, _MOST_VALUES // max(values.shape[1], 1) + 1, len(values))
    taken = np.linspace(len(values) - 1, 0, points).astype(np.int64)[::-1]
    held = np.take_along_axis(values, np.maximum.accumulate(rows)[taken], axis=0)
    return [listed_values(column) for column in held.T]


def of_talks(census: Census, earlier: dict[str, Any] | None) -> dict[str, Any]:
    """`earlier` is what this gave before the census began."""
    earlier = earlier or {"since": None, "conversations": [], "flows": [], "skipped": {}}
    conversations = _summed(
        [*earlier["conversations"], *map(asdict, census.conversations())], "protocol"
    )
    flows = _summed([*earlier["flows"], *map(asdict, census.flows())], "service")
    return {
        "since": earlier["since"] or census.first_time,
        "conversations": sorted(conversations, key=lambda each: -each["requests"] - each["io"])[
            :_MOST_TALKS
        ],
        "flows": sorted(flows, key=lambda each: -each["packets"])[:_MOST_TALKS],
        "skipped": Counter(earlier["skipped"]) + Counter(census.skipped()),
    }


def _summed(records: list[dict[str, Any]], sort: str) -> list[dict[str, Any]]:
    """One record for each client, server and `sort`."""
    sums: dict[tuple[str, ...], dict[str, Any]] = {}
    for record in records:
        total = sums.setdefault((record["client"], record["server"], record[sort]), record)
        for name, value in record.items() if total is not record else ():
            if isinstance(value, dict):
                total[name] = dict(Counter(total[name]) + Counter(value))
            elif isinstance(value, int):
                total[name] = total.get(name, 0) + value
    return list(sums.values())


def show_coverage(store: Store, source: str, records: list[Any]) -> None:
    store.set_note("coverage", {"time": time.time_ns(), "source": source, "records": records})

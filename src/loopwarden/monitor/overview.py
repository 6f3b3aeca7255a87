"""What the console shows of the plant, as notes in the store."""

import time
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


def of_talks(census: Census) -> dict[str, Any]:
    conversations = sorted(census.conversations(), key=lambda each: -each.requests - each.io)
    return {
        "since": census.first_time,
        "conversations": [asdict(each) for each in conversations[:_MOST_TALKS]],
        "flows": [asdict(each) for each in census.flows()[:_MOST_TALKS]],
        "skipped": census.skipped(),
    }


def show_coverage(store: Store, source: str, records: list[Any]) -> None:
    store.set_note("coverage", {"time": time.time_ns(), "source": source, "records": records})

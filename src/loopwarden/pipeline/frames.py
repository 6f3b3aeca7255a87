"""Results as Polars frames, with the same columns and types even when they have no rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from loopwarden.core.incidents import Incident, Severity

Schema = Mapping[str, Any]
TIME = pl.Datetime("us", "UTC")

_COMMON: Schema = {
    "start": TIME,
    "end": TIME,
    "severity": pl.Enum(map(str, Severity)),
    "tags": list[str],
    "devices": list[str],
    "summary": str,
}
INCIDENTS: Schema = {"id": str, **_COMMON, "detectors": list[str]}
_FINDINGS: Schema = {"incident": str, "detector": str, "kind": str, **_COMMON, "count": int}


def frame_of(records: Iterable[Mapping[str, Any]], schema: Schema) -> pl.DataFrame:
    """Of records as `--json` writes them. A key that one of them lacks is null."""
    times = [name for name, dtype in schema.items() if dtype is TIME]
    rows = [[record.get(name) for name in schema] for record in records]
    frame = pl.DataFrame(rows, {**schema, **dict.fromkeys(times, str)}, orient="row")
    return frame.with_columns(pl.col(times).str.to_datetime("%+", time_unit="us", time_zone="UTC"))


def findings_frame(incidents: Iterable[Incident]) -> pl.DataFrame:
    records = (
        {"incident": incident.id} | finding.record()
        for incident in incidents
        for finding in incident.findings
    )
    return frame_of(records, _FINDINGS)

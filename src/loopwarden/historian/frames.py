"""Polars and pandas frames, made ready to be read like any export."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from loopwarden.base.errors import InputError


@dataclass(frozen=True, eq=False)
class NamedFrame:
    """A frame that stands in for a file, with a name for messages."""

    name: str  # Stands in messages where a file's path would.
    cells: pl.LazyFrame

    def __str__(self) -> str:
        return self.name


def named_frame(frame: Any, name: str) -> NamedFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return NamedFrame(name, frame.lazy())
    if not hasattr(frame, "reset_index"):
        raise InputError(f"{name}: a {type(frame).__name__} is no Polars or pandas frame")
    return NamedFrame(name, _from_pandas(frame, name).lazy())


def _from_pandas(frame: Any, name: str) -> pl.DataFrame:
    """Polars' own conversion needs PyArrow, and refuses columns that mix numbers and words."""
    if frame.index.dtype.kind not in "iu" or frame.index.name is not None:
        repeated = [level for level in frame.index.names if level in frame.columns]
        frame = frame.reset_index(drop=bool(repeated))
    titles = [
        " ".join(filter(None, map(str, title))) if isinstance(title, tuple) else str(title)
        for title in frame.columns
    ]
    if len(set(titles)) < len(titles):
        raise InputError(f"{name}: several columns are named {max(titles, key=titles.count)!r}")
    columns = (_series(column) for _, column in frame.items())
    return pl.DataFrame(dict(zip(titles, columns, strict=True)))


def _series(column: Any) -> pl.Series:
    kind, is_missing = column.dtype.kind, column.isna().to_numpy()
    if kind == "M":
        times = column.dt.as_unit("ns" if column.dt.unit == "ns" else "us")
        if times.dt.tz is None:
            return pl.Series(times.to_numpy())
        return pl.Series(times.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if kind in "iu" and not is_missing.any():
        return pl.Series(np.asarray(column, f"{kind}8"))  # Times since the epoch outgrow a float.
    if kind in "biuf":
        return pl.Series(column.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
    texts = pl.Series(list(map(str, column.tolist())), dtype=pl.String)
    return texts.scatter(np.flatnonzero(is_missing), None)

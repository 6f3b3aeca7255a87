"""Exports written by a test, and what Loopwarden reads in them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from loopwarden.base.times import moment
from loopwarden.core.declarations import Conventions
from loopwarden.historian.catalogue import name_tags
from loopwarden.historian.exports import Exports

START = datetime(2026, 1, 13)


def samples(*paths, **conventions):
    """Each as (time, tag, value)."""
    exports = Exports(paths, Conventions(**conventions))
    tags = name_tags(exports, {})
    return [
        (f"{moment(rows.times[record]):%Y-%m-%d %H:%M:%S}", tags[tag].name, value)
        for rows in exports.rows(tags)
        for record, tag, value in rows.samples[["record", "tag", "value"]].tolist()
    ]


def waterworks(rows, seed=0, start=START, band=(2.0, 4.0)):
    """A row a minute: a pump fills a tank between two levels, against a demand that varies."""
    random = np.random.default_rng(seed)
    level, pump, demand, table = 3.0, 0, 10.0, []
    for row in range(rows):
        pump = int(level < band[0] or (pump and level < band[1]))
        demand += (10 - demand) / 5 + random.normal(0, 1)
        inflow = pump * (28 - level + random.normal(0, 0.05))
        reading = level + random.normal(0, 0.005)
        table.append((start + timedelta(minutes=row), reading, pump, inflow, demand))
        level += (inflow - demand) / 100
    return pl.DataFrame(table, ["time", "level", "pump", "inflow", "demand"], orient="row")


def saved(frame, path):
    frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S", float_precision=4)
    return path


def during(first, end):
    return pl.int_range(pl.len()).is_between(first, end - 1)


def row_of(time, start=START):
    return (moment(time).replace(tzinfo=None) - start) // timedelta(minutes=1)

"""Puts a monitor together, and runs it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Unpack

import numpy as np
from filelock import FileLock, Timeout

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.base.text import counted
from loopwarden.capture.containers import FRAME
from loopwarden.capture.merging import Chunk
from loopwarden.core.plant import Plant
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model
from loopwarden.monitor.analysis import Analysis
from loopwarden.monitor.commits import Committer
from loopwarden.monitor.health import Health
from loopwarden.monitor.housekeeping import Housekeeping
from loopwarden.monitor.loop import MainLoop
from loopwarden.monitor.outputs.delivery import Delivery, deliveries_for
from loopwarden.monitor.outputs.destinations import open_outputs
from loopwarden.monitor.outputs.events import Event
from loopwarden.monitor.revisions import Revisions
from loopwarden.monitor.sources import interface as packet_ring
from loopwarden.monitor.sources.captures import CaptureFollower
from loopwarden.monitor.sources.contract import Source
from loopwarden.monitor.spool import SpoolFollower
from loopwarden.monitor.store.database import Store
from loopwarden.pipeline.inputs import Options
from loopwarden.site.file import Outputs, Site, read_site

_LAST_DELIVERY_SECONDS = 15
_PATHS = {"jsonl", "metrics", *(name for name in Outputs.model_fields if name.endswith("_file"))}


def watch(
    model: PathName,
    state: PathName,
    *,
    interface: str | None = None,
    follow: PathName | None = None,
    spool: PathName | None = None,
    site: PathName | None = None,
    outputs: Outputs | None = None,
    keep_days: float = 365,
    max_gigabytes: float = 2,
    overdue: float | None = None,
    once: bool = False,
    stop: threading.Event | None = None,
    listener: Callable[[Event], None] = lambda event: None,
    on_ready: Callable[[str], None] = lambda source: None,
    **options: Unpack[Options],
) -> list[str]:
    """Judge an interface or a folder until `stop` is set or, with `once`, the folder is read.

    `listener` is given each alert. What `outputs` sets overrides the site file. Returns what
    was left undone: files that could not be read, and alerts that could not be delivered.
    """
    if (interface is None) == (follow is None) or (once and interface):
        raise InputError("give either --interface, or --follow with or without --once")
    if not (keep_days > 0 and max_gigabytes > 0 and (overdue is None or overdue > 0)):
        raise InputError("--keep-days, --max-gigabytes and --overdue must be above 0")
    settings = read_site(Path(site)) if site else None
    wanted = _merged((settings or Site()).outputs, Path(site or ".").parent, outputs or Outputs())
    _check_apart([follow, spool], [state, wanted.jsonl, wanted.metrics])
    opened, base = open_outputs(wanted), load_model(Path(model))
    if interface:
        _warm_up(base)
    with ExitStack() as stack:
        store = stack.enter_context(Store(state, create=True))
        stack.enter_context(_alone(store.folder))
        revisions = Revisions(store, Path(model), settings, options)
        spool_follower = SpoolFollower(Path(spool), store, revisions) if spool else None
        health = Health(overdue, store.note("status", {}))
        committer = Committer(store, deliveries_for(opened, store), health, listener)
        stack.callback(_end_deliveries, committer.deliveries)
        if interface:
            health.note_downtime(store.note("status", {}))
        metrics = Path(wanted.metrics) if wanted.metrics else None
        limits = keep_days, max_gigabytes * 1e9
        housekeeping = Housekeeping(
            store, revisions, spool_follower, committer, health, *limits, metrics
        )
        source = _open_source(interface, follow, revisions.model.plant, store, once)
        stack.callback(source.close)
        loop = MainLoop(store, revisions, source, spool_follower, committer, housekeeping)
        on_ready(str(source))
        loop.run(stop or threading.Event(), once)
        _end_deliveries(committer.deliveries)
        unread = [f"Not read: {each}" for each in source.troubles.values()]
        return unread + list(_undelivered(committer.deliveries, store))


def _end_deliveries(deliveries: list[Delivery]) -> None:
    for delivery in deliveries:
        delivery.stop(_LAST_DELIVERY_SECONDS)
    for delivery in deliveries:
        delivery.join()


def _undelivered(deliveries: list[Delivery], store: Store) -> Iterator[str]:
    for delivery in deliveries:
        if waiting := delivery.backlog(store):
            cause = delivery.trouble or "it is too slow"
            yield f"Not delivered: {counted(waiting, 'event')} for {delivery.output.name}: {cause}"
        if refusal := delivery.refusal(store):
            yield f"Not delivered: {refusal}"


def _check_apart(inputs: list[PathName | None], written: list[PathName | None]) -> None:
    for folder in map(Path, filter(None, inputs)):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        for path in map(Path, filter(None, written)):
            if path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{path}: must lie outside {folder}, which is input")


def _merged(from_site: Outputs, folder: Path, given: Outputs) -> Outputs:
    paths = from_site.model_dump(include=_PATHS)
    placed = {name: str(folder / path) for name, path in paths.items() if path}
    return from_site.model_copy(update=placed | given.model_dump(exclude_defaults=True))


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / ".lock", 0, mode=0o600):
            yield
    except Timeout as error:
        raise InputError(f"{folder}: another monitor is using this state") from error


def _open_source(
    interface: str | None, follow: PathName | None, plant: Plant, store: Store, once: bool
) -> Source:
    if follow is None:
        return packet_ring.Interface(str(interface))
    position = store.note("position", {})
    if plant.has_traffic:
        return CaptureFollower(Path(follow), position, plant, waits_for_taps=not once)
    # Imported late, so that a monitor of captures does without the memory of Polars.
    from loopwarden.monitor.sources.exports import ExportFollower

    return ExportFollower(Path(follow), position, plant, store)


def _warm_up(model: Model) -> None:
    """Load or compile the kernels before the ring starts to fill."""
    if not model.plant.has_traffic:
        raise InputError("the model was learned from historian exports, so it needs --follow")
    frames, work = np.zeros(8, FRAME), Analysis(model)
    frames["time"] = model.plant.window * np.arange(1, len(frames) + 1)
    work.take(Chunk(np.zeros(1, np.uint8), frames))
    work.finish()
    packet_ring.compile_kernels()

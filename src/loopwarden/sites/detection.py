"""Runs `detect` for every site of a list, as one Dask task each."""

from contextlib import suppress
from pathlib import Path
from typing import cast

from distributed import Client, Future, KilledWorker, as_completed

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.base.progress import Progress, unseen
from loopwarden.base.snapshots import fingerprint
from loopwarden.base.text import counted
from loopwarden.sites.cluster import Tls, local_workers, remote_workers
from loopwarden.sites.listing import Entry, read_listing
from loopwarden.sites.results import Fleet
from loopwarden.sites.task import SiteOutcome, judge_site, stem_of


def detect_sites(
    listing: PathName,
    *,
    scheduler: str | None = None,
    tls: Tls | None = None,
    workers: int | None = None,
    checkpoints: PathName | None = None,
    progress: Progress = unseen,
) -> Fleet:
    """The incidents at the sites of the TOML file `listing`.

    It runs on the Dask cluster at `scheduler`, or else on `workers` processes of its own. A run
    that was stopped goes on from the folder `checkpoints`, by default a hidden one by the list.
    """
    if scheduler and workers is not None:
        raise InputError("give a scheduler or a number of local workers, not both")
    if workers is not None and workers < 1:
        raise InputError(f"the number of workers must be at least 1, not {workers}")
    if tls and not scheduler:
        raise InputError("certificates are for a scheduler; local workers make their own")
    path = Path(listing)
    entries = read_listing(path)
    folder = Path(checkpoints or path.with_name(f".{path.name}.checkpoints")).absolute()
    cluster = remote_workers(scheduler, tls) if scheduler else local_workers(workers, len(entries))
    with cluster as client:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{folder}: {error.strerror}; name another in --checkpoints"
            ) from error
        fleet = Fleet(_gathered(client, entries, folder, progress))
    _remove_checkpoints(entries, folder)
    if len(fleet.failed) == len(entries):
        first, *others = fleet.failed
        more = f" ({counted(len(others), 'other site')} cannot be judged either)" * bool(others)
        raise InputError(f"{path}: site {first.name!r}: {first.verdict}{more}")
    return fleet


def _gathered(
    client: Client, entries: list[Entry], folder: Path, progress: Progress
) -> list[SiteOutcome]:
    advance = progress("Judging sites", len(entries))
    futures = client.map(judge_site, entries, folder=folder, code=fingerprint(), pure=False)
    names = {future.key: entry.name for future, entry in zip(futures, entries, strict=True)}
    outcomes = {}
    for future in as_completed(futures, loop=client.loop):
        if future.cancelled():
            raise InputError("the scheduler was lost or cancelled the run; run again to resume it")
        outcomes[names[future.key]] = _outcome(future, names[future.key])
        future.release()  # Or the loss of its worker would have it computed again.
        advance(1)
    return [outcomes[entry.name] for entry in entries]


def _outcome(future: "Future[SiteOutcome]", name: str) -> SiteOutcome:
    try:
        return cast(SiteOutcome, future.result())
    except KilledWorker:
        return SiteOutcome(name, "each worker that took it up died; they may lack the memory")
    except Exception as error:  # Whatever befalls one site must not cost the others' results.
        return SiteOutcome(name, f"its task failed with {error!r}")


def _remove_checkpoints(entries: list[Entry], folder: Path) -> None:
    """Also the drafts that a killed worker left, but nothing else."""
    stems = set(map(stem_of, entries))
    for path in folder.iterdir():
        if path.name.lstrip(".").partition(".")[0] in stems:
            path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()

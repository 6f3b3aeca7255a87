"""What a worker does for one site."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.base.files import list_files
from loopwarden.base.snapshots import fingerprint
from loopwarden.core.incidents import Incident, Interval, Severity
from loopwarden.model.file import load_model
from loopwarden.pipeline.checkpoints import Checkpoint
from loopwarden.pipeline.detection import detect
from loopwarden.pipeline.reading import Reading
from loopwarden.sites.listing import Entry


@dataclass(frozen=True)
class SiteOutcome:
    """What `detect` found at one site. Without a `reading`, `verdict` says why it could not run."""

    name: str
    verdict: str
    coverage: str = ""
    incidents: list[Incident] = field(default_factory=list)
    excused: list[Incident] = field(default_factory=list)
    reading: Reading | None = None
    laps: list[Interval] = field(default_factory=list)

    @property
    def severity(self) -> Severity | None:
        return max((incident.severity for incident in self.incidents), default=None)


def stem_of(entry: Entry) -> str:
    """Starts the names of a site's checkpoints. Its own name may be any text."""
    return hashlib.sha256(entry.name.encode()).hexdigest()[:24]


def judge_site(entry: Entry, folder: Path, code: str) -> SiteOutcome:
    """Go on from whatever an earlier attempt left in `folder`. `code` is the caller's release."""
    if code != fingerprint():
        return SiteOutcome(entry.name, "its worker has another release of Loopwarden or NumPy")
    try:
        return _judged(entry, folder / stem_of(entry))
    except InputError as error:
        return SiteOutcome(entry.name, str(error))
    except OSError as error:
        return SiteOutcome(entry.name, f"{error.filename}: {error.strerror}")


def _judged(entry: Entry, stem: Path) -> SiteOutcome:
    files = list_files([*entry.inputs, *filter(None, [entry.site_file])])
    finished = Checkpoint(stem.with_suffix(".result"), load_model(entry.model), files)
    outcome: SiteOutcome | None = finished.load()
    if outcome is None:
        place = stem.with_suffix(".place")
        found = detect(entry.model, entry.inputs, site=entry.site_file, checkpoint=place)
        outcome = SiteOutcome(
            entry.name,
            found.verdict,
            found.coverage,
            found.incidents,
            found.excused,
            found.reading,
            found.laps,
        )
        finished.write(outcome)
    return outcome

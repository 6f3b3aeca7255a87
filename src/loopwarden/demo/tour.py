"""The steps of the demo, in their order, and the files that they leave."""

import tempfile
from pathlib import Path

from loopwarden.assess.coverage.results import Coverage
from loopwarden.assess.coverage.survey import coverage
from loopwarden.base.progress import Progress
from loopwarden.core.lookalike import LookAlike
from loopwarden.demo import misuse
from loopwarden.demo.scores import Score, scores
from loopwarden.pipeline.detection import Detection, detect
from loopwarden.pipeline.learning import Learned, learn
from loopwarden.report.detection import write_report
from loopwarden.simulator.scenario import MISUSES
from loopwarden.simulator.simulation import Simulation, simulate
from loopwarden.teaching.disguise import disguise
from loopwarden.teaching.visits import Visit, visits

TRIALS = 20  # A tenth of the usual, to be quick.


class Tour:
    """The steps of the demo, as methods that are called in order."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed
        self.model, self.report = folder / "plant.model", folder / "today.html"
        self.like, self.spool = folder / "lookalike.json", folder / "spool"

    def simulate(self, progress: Progress) -> Simulation:
        return simulate(self.folder, seed=self.seed, progress=progress)

    def learn(self, run: Simulation, progress: Progress) -> Learned:
        return learn(run.normal, self.model, run.site, progress=progress)

    def detect(self, run: Simulation, progress: Progress) -> Detection:
        detection = detect(self.model, run.today, progress=progress)
        write_report(detection, self.report, progress=progress)
        return detection

    def disguise(self) -> LookAlike:
        """The spool of an earlier tour is of another model, so this one gets its own."""
        if self.spool.exists():
            self.spool = Path(tempfile.mkdtemp(prefix="spool-", dir=self.folder))
        return disguise(self.model, self.like)

    def visit_decoy(self) -> list[Visit]:
        misuse.play(self.like, self.spool)
        return visits(self.spool)

    def simulate_misuse(self, progress: Progress) -> Simulation:
        return simulate(
            self.folder / "misuse",
            seed=self.seed,
            normal_hours=1 / 60,
            hours=len(MISUSES),
            attacks=MISUSES,
            progress=progress,
        )

    def score(self, run: Simulation, progress: Progress) -> dict[str, Score]:
        return scores(detect(self.model, run.today, progress=progress), run.attacks)

    def cover(self, progress: Progress) -> Coverage:
        run = simulate(
            self.folder / "clean",
            seed=self.seed,
            normal_hours=1 / 60,
            attacks=(),
            progress=progress,
        )
        return coverage(self.model, run.today, trials=TRIALS, progress=progress)

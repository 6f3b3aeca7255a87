"""The loop from decoy to detector on the built-in plant, before and after poisoning.

python -m benchmarks.lessons FIRST_SEED LAST_SEED
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import loopwarden
from benchmarks import poison
from loopwarden.capture.captures import Captures
from loopwarden.core.lookalike import LookAlike
from loopwarden.demo.misuse import play
from loopwarden.demo.scores import Score, scores
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model
from loopwarden.pipeline.detection import judge
from loopwarden.simulator.scenario import MISUSES
from loopwarden.simulator.simulation import Simulation
from loopwarden.teaching.teach import teach_model

TIMES_AS_MUCH = 100
STAGES = ("Untaught", "Its own lesson", "All five", "Then poisoned", "Poisoned first")


def visited(folder: Path, run: Simulation) -> dict[str, Path]:
    """A spool for each misuse."""
    spools = {attack.name: folder / "visits" / attack.name for attack in run.attacks}
    for misuse, spool in spools.items():
        play(folder / "like", spool, [misuse])
    return spools


def poisoned(folder: Path, like: LookAlike, seed: int) -> Path:
    """Each sort of poison has a hundred times the requests of all the visits."""
    requests = sum(each.requests for each in loopwarden.decode(folder / "visits").conversations)
    for sort in (poison.polling, poison.noise, poison.imitation, poison.replaying):
        stream = sort(like, TIMES_AS_MUCH * requests, np.random.default_rng(seed))
        poison.write_spool(folder / "poison" / sort.__name__, like, stream)
    return folder / "poison"


def taught(model: Model, *spools: Path) -> Model:
    for spool in spools:
        model = teach_model(model, spool, approved=True).model
    return model


def scored(model: Model, run: Simulation) -> dict[str, Score]:
    return scores(judge(model, Captures(run.today, model.plant.hosts)), run.attacks)


def trial(folder: Path, seed: int) -> tuple[dict[str, dict[str, Score]], list[int]]:
    run = loopwarden.simulate(folder, seed=seed, hours=len(MISUSES), attacks=MISUSES)
    clean = loopwarden.simulate(folder / "clean", seed=seed, normal_hours=1, hours=24, attacks=())
    loopwarden.learn(run.normal, folder / "model", run.site)
    like = loopwarden.disguise(folder / "model", folder / "like")
    untaught, spools = load_model(folder / "model"), visited(folder, run)
    bad = poisoned(folder, like, seed)
    models = {"Untaught": untaught, "All five": taught(untaught, *spools.values())}
    models["Then poisoned"] = taught(models["All five"], bad)
    models["Poisoned first"] = taught(untaught, bad, *spools.values())
    found = {stage: scored(model, run) for stage, model in models.items()}
    found["Its own lesson"] = {
        misuse: scored_alone(taught(untaught, spool), folder, seed, misuse)
        for misuse, spool in spools.items()
    }
    incidents = [
        len(judge(model, Captures(clean.today, model.plant.hosts)).incidents)
        for model in models.values()
    ]
    counts = [len(model.lessons) for model in models.values()]
    print(f"Seed {seed}: lessons {counts}, incidents on a clean day {incidents}", file=sys.stderr)
    return found, incidents


def scored_alone(model: Model, folder: Path, seed: int, misuse: str) -> Score:
    """On a day with no other misuse, to which the lesson might rightly carry over."""
    names = [name for name in MISUSES if name.endswith(misuse)]
    run = loopwarden.simulate(folder / "alone", seed=seed, normal_hours=1, hours=2, attacks=names)
    return scored(model, run)[misuse]


def main(first: int, last: int) -> None:
    results, incidents = defaultdict(list), []
    for seed in range(first, last + 1):
        with tempfile.TemporaryDirectory() as folder:
            found, counts = trial(Path(folder), seed)
        incidents.append(counts)
        for stage, by_misuse in found.items():
            for misuse, score in by_misuse.items():
                results[misuse, stage].append(score)
    print(f"| Misuse | {' | '.join(STAGES)} | Missed by all others |\n{'|---' * 7}|")
    for misuse in sorted({misuse for misuse, _ in results}):
        cells = [worst(results[misuse, stage]) for stage in STAGES]
        missed = [not score.others for score in results[misuse, "Untaught"]]
        print(f"| `{misuse}` | {' | '.join(cells)} | {sum(missed)} of {len(missed)} |")
    totals = np.sum(incidents, axis=0).tolist()
    print(
        f"\nIncidents on the clean days, untaught, taught, and poisoned after and before: {totals}"
    )


def worst(found: list[Score]) -> str:
    precisions = [score.precision for score in found if score.precision is not None]
    if not precisions:
        return "silent"
    return f"{min(precisions):.3f} / {min(score.recall for score in found):.3f}"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""How fast exports are learned, and `one_class` against scikit-learn's exact SVM."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from sklearn.svm import OneClassSVM

import loopwarden
from benchmarks.process import ATTACKED, CLEAN_YEAR
from benchmarks.timing import LOOPWARDEN, once
from loopwarden.base.progress import unseen
from loopwarden.core.declarations import Conventions
from loopwarden.detectors.one_class import OneClassLearner, OneClassScorer
from loopwarden.detectors.one_class.features import features_of, unfitted
from loopwarden.pipeline.inputs import open_dataset
from loopwarden.pipeline.intake import Feed

WINDOWS = 50_000


def tanks(rows, tags, seed=0):
    """A row a second, and five tags for each tank."""
    random, columns = np.random.default_rng(seed), {}
    for tank in range(tags // 5):
        period = 200 + 7 * tank
        pump = (np.arange(rows) + random.integers(period)) % period < period / 2
        inflow = 20 * pump + random.normal(0, 0.1, rows) * pump
        demand = 10 + lfilter([1], [1, -0.9], random.normal(0, 0.3, rows))
        level = 5 + lfilter([0.002], [1, -0.995], inflow - demand)
        pressure = 10 * level + inflow + random.normal(0, 0.1, rows)
        own = pump.astype(np.int8), inflow, demand, level, pressure
        columns |= {f"{name}{tank}": values for name, values in zip("SFDLP", own, strict=True)}
    times = pl.from_epoch(pl.int_range(rows) + 1_768_000_000)
    return pl.DataFrame(columns).select(times.alias("time"), pl.all())


def learning(folder):
    model = folder / "plant.model"
    once(LOOPWARDEN, "learn", CLEAN_YEAR, "-o", model)
    once(LOOPWARDEN, "detect", model, ATTACKED)
    print("| Input | `learn` wall s | Peak MB | `detect` wall s | Peak MB |\n|---|---|---|---|---|")
    for shape in None, (50_000, 50), (500_000, 50), (50_000, 500):
        path = folder / "export.csv" if shape else CLEAN_YEAR
        if shape:
            tanks(*shape).write_csv(path, float_precision=3)
        runs = once(LOOPWARDEN, "learn", path, "-o", model), once(LOOPWARDEN, "detect", model, path)
        title = f"{shape[0]:,} rows of {shape[1]} tags" if shape else "A BATADAL year"
        print(f"| {title} |", *(f"{run.wall:.1f} | {run.megabytes:.0f} |" for run in runs))


def against_the_exact_svm(folder):
    """Both get the same features of one level, which is frozen or offset in a tenth of the test."""
    normal, test = (tanks(WINDOWS, 5, seed).select("time", "L0") for seed in (1, 2))
    phase, level = np.arange(WINDOWS) % 5000, test["L0"].to_numpy().copy()
    is_attack = phase >= 4500
    for number, start in enumerate(range(4500, WINDOWS, 5000)):
        level[start : start + 500] = level[start] if number % 2 else level[start : start + 500] + 3
    normal.write_parquet(folder / "normal")
    test.with_columns(L0=level).write_parquet(folder / "test")
    plant = loopwarden.learn(folder / "normal", folder / "level.model").model.plant
    training, judged = (
        list(Feed(plant, source).blocks(unseen, ""))
        for name in ("normal", "test")
        for source in [open_dataset(folder / name, Conventions(), plant, unseen)]
    )
    times = test["time"].dt.epoch("ns").to_numpy()

    def ours():
        learner = OneClassLearner(plant)
        for block in training:
            learner.observe(block)
        scorer, alarms = OneClassScorer(plant, learner.finish()), np.zeros(WINDOWS, bool)
        for finding in (finding for block in judged for finding in scorer.score(block)):
            for start, end in finding.alarms:
                alarms[times.searchsorted(start) : times.searchsorted(end, "right")] = True
        return alarms

    def exact(nu):
        fitted, scored = (
            np.vstack([features_of(block.cells, unfitted(plant))[:, 0] for block in blocks])
            for blocks in (training, judged)
        )
        return OneClassSVM(gamma=0.5, nu=nu).fit(fitted).predict(scored) < 0

    ours()
    print("\n| Method | CPU s | F1 |\n|---|---|---|")
    methods = {"`one_class`": ours}
    methods |= {f"`OneClassSVM`, nu {nu}": lambda nu=nu: exact(nu) for nu in (0.001, 0.01, 0.1)}
    for title, method in methods.items():
        started = time.process_time()
        alarms = method()
        f1 = 2 * (alarms & is_attack).sum() / (alarms.sum() + is_attack.sum())
        print(f"| {title} | {time.process_time() - started:.3f} | {f1:.3f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        learning(Path(name))
        against_the_exact_svm(Path(name))

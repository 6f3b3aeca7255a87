"""Verified coverage against what `observer` achieves on the built-in plant.

    python -m benchmarks.closed_loop SEED [TRIALS]

Where only the monitor is fooled, the trials are those of `coverage`. In closed loop each is a run
of the simulator, with its operator's routine, and an alarm of any loop counts.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import loopwarden
from loopwarden.assess.coverage.attacks import OFFSET_SHARE, RAMP_SHARE, Attack, range_of
from loopwarden.base.times import SECOND
from loopwarden.core.rows import Rows
from loopwarden.core.tables import SAMPLE, Access
from loopwarden.detectors import observer
from loopwarden.detectors.observer.loops import tags_of
from loopwarden.model.file import load_model
from loopwarden.simulator import process
from loopwarden.simulator.points import COLUMN
from loopwarden.simulator.scenario import HOUR, plan
from loopwarden.windows.timeline import Timeline

MOST_DIFFERENCE, MOST_RATIO = 0.15, 2
RUN_SECONDS, LEAD_IN = 12 * HOUR, 900
EPOCH = 1_800_000_000


class Run:
    """One seeded run, which is the same with any attack until that starts."""

    def __init__(self, seed):
        self.seed = seed
        writes = plan(RUN_SECONDS, (), np.random.default_rng([*seed, 0])).writes
        commands = [(int(each.time), COLUMN[each.point], each.value) for each in writes]
        self.commands = np.array(commands, process.COMMAND)
        self.clean = self.history(RUN_SECONDS, [])

    def history(self, seconds, tamperings):
        tamperings = np.array(tamperings, process.TAMPERING)
        return process.run(seconds, self.commands, tamperings, np.random.default_rng(self.seed))


def tampering(run, plant, pair, random):
    """As `coverage` defines the pair's attack."""
    values, tag = run.clean[:, COLUMN[pair.tag]], [each.name for each in plant.tags].index(pair.tag)
    length = min(int(np.ceil(random.exponential(pair.duration))), RUN_SECONDS // 3)
    start = int(random.integers(LEAD_IN, 2 * HOUR))
    size = random.choice([-1, 1]) * range_of(plant, tag)
    kind = process.Tampering[pair.attack.upper()]
    if pair.attack == Attack.REPLAY:
        start += length
        sources = np.arange(1, start - max(length, LEAD_IN) + 2)
        amount = start - sources[np.abs(values[sources - 1] - values[start - 1]).argmin()]
    elif pair.kind == "state":
        if pair.attack == Attack.FROZEN:
            start += int(np.argmax(values[start:] != values[start - 1]))
            start += int(np.argmax(values[start:] != values[start])) * random.integers(2)
        kind, amount = process.Tampering.ACTUATOR, 1 - values[start]
    else:
        amount = size * (RAMP_SHARE / pair.duration if kind == kind.RAMP else OFFSET_SHARE)
    return kind, COLUMN[pair.tag], start, start + length - 1, amount


def delay(model, run, attack):
    """The seconds of the attack up to the first alarm, or infinity."""
    plant, state, (_, _, start, end, _) = model.plant, model.states[observer.NAME], attack
    tags = tags_of(state["loops"])
    history = run.history(end + 1, [attack])[start - LEAD_IN :]
    samples = np.zeros((len(history), len(tags)), SAMPLE)
    samples["value"] = history[:, [COLUMN[plant.tags[tag].name] for tag in tags]]
    samples["tag"], samples["record"] = tags, np.arange(len(history))[:, None]
    samples["access"] = Access.READ
    rows = Rows((EPOCH + np.arange(len(history))) * SECOND, samples.ravel())
    scorer = observer.ObserverScorer(plant, state)
    blocks = (block for block in Timeline(plant).blocks([rows]) if len(block.windows))
    alarms = np.concatenate([scorer.in_alarm(block) for block in blocks])[LEAD_IN:]
    return alarms.argmax() + 1 if alarms.any() else np.inf


def compared(pair, mode, verified, verified_delay, achieved, achieved_delay):
    is_near = abs(verified - achieved) <= MOST_DIFFERENCE
    delays = [
        each if isinstance(each, float) else np.nan for each in (verified_delay, achieved_delay)
    ]
    # An attack that is never caught has no delay to compare.
    is_timely = not np.max(delays) > MOST_RATIO * np.min(delays)
    print(
        f"| {pair.tag} {pair.attack} | {mode} | {verified:.2f} | {achieved:.2f} | "
        f"{delays[0]:.0f} | {delays[1]:.0f} | {'' if is_near and is_timely else 'miss'} |"
    )
    return is_near, is_timely


def main(seed, trials=300):
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "plant.model"
        files = loopwarden.simulate(name, seed=seed, attacks=())
        loopwarden.learn(files.normal.with_suffix(".csv"), path)
        tags = [
            tag
            for loop in loopwarden.loops(path)
            for tag in (loop.measurement, *loop.switches, *loop.moved_by)
        ]
        coverage = loopwarden.coverage(path, files.today.with_suffix(".csv"), tags=tags)
        model = load_model(path)
    pairs = [pair for pair in coverage.pairs if pair.loop]
    closed = [pair for pair in pairs if isinstance(pair.verified_closed_loop, float)]
    delays, random = np.empty((len(closed), trials)), np.random.default_rng(seed)
    for trial in range(trials):
        run = Run((seed, trial))
        for row, pair in enumerate(closed):
            delays[row, trial] = delay(model, run, tampering(run, model.plant, pair, random))

    print("| Pair | Fooled | Verified | Achieved | Verified delay | Achieved delay | |")
    print("|---|---|---|---|---|---|---|")
    monitor = [
        compared(
            pair, "monitor", pair.verified, pair.verified_delay, pair.observer, pair.observer_delay
        )
        for pair in pairs
    ]
    controller = [
        compared(
            pair,
            "controller",
            pair.verified_closed_loop,
            pair.verified_closed_loop_delay,
            np.isfinite(own).mean(),
            own[np.isfinite(own)].mean() if np.isfinite(own).any() else None,
        )
        for pair, own in zip(closed, delays, strict=True)
    ]
    groups = {"Injected": monitor, "Closed loop": controller, "All": monitor + controller}
    for title, outcomes in groups.items():
        (near, timely), both = np.sum(outcomes, axis=0), np.all(outcomes, axis=1).sum()
        print(
            f"{title}: of {len(outcomes)}, {near} in probability, {timely} in delay, {both} in both"
        )
    print(f"Marked as fitting badly: {list(coverage.misfits)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

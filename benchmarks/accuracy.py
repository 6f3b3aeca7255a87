"""How well attacks on the built-in plant are found, seed by seed.

    python -m benchmarks.accuracy FIRST_SEED LAST_SEED [PROTOCOL]

Each seed has its own training data, its own run with every attack, and its own clean day. An
incident is true if it starts during an attack, or at most a minute after it. An attack is named if
such an incident lists its target.
"""

import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import loopwarden
from loopwarden.base.times import SECOND

GRACE_SECONDS = 60
DAY_SECONDS = 86_400


def caused_by(attack, incidents):
    last = attack.end + GRACE_SECONDS
    return [each for each in incidents if attack.start <= each.start / SECOND <= last]


def delay_to_naming(attack, incidents):
    """Seconds until a finding names the target, or None."""
    times = [
        finding.start / SECOND - attack.start
        for incident in caused_by(attack, incidents)
        for finding in incident.findings
        if attack.target in (*finding.explanation.tags, *finding.devices)
    ]
    return min(times, default=None)


def main(first_seed: int, last_seed: int, protocol: str = "modbus") -> None:
    delays, in_time = defaultdict(list), defaultdict(int)
    true = total = 0
    clean_incidents, clean_shares = [], []
    for seed in range(first_seed, last_seed + 1):
        with tempfile.TemporaryDirectory() as name:
            folder, model = Path(name), Path(name) / "plant.model"
            run = loopwarden.simulate(folder, protocol=protocol, seed=seed)
            loopwarden.learn(run.normal, model, run.site)
            incidents = loopwarden.detect(model, run.today).incidents
            day = loopwarden.simulate(
                folder, protocol=protocol, seed=seed, normal_hours=0.1, hours=24, attacks=()
            )
            false_alarms = loopwarden.detect(model, day.today).incidents
        explained = {each.id for attack in run.attacks for each in caused_by(attack, incidents)}
        true, total = true + len(explained), total + len(incidents)
        for attack in run.attacks:
            delay = delay_to_naming(attack, incidents)
            delays[attack.name].append(delay)
            in_time[attack.name] += delay is not None and attack.start + delay <= attack.end
            if delay is None:
                print(f"seed {seed}: not named: {attack}", file=sys.stderr)
        for incident in (*(each for each in incidents if each.id not in explained), *false_alarms):
            where = "clean day" if incident in false_alarms else "between attacks"
            print(f"seed {seed}: false, {where}: {incident.summary}", file=sys.stderr)
        spans = [span for incident in false_alarms for span in incident.alarms]
        clean_incidents.append(len(false_alarms))
        clean_shares.append(sum((end - start) / SECOND + 1 for start, end in spans) / DAY_SECONDS)

    print("| Attack | Named | Named before its end | Median delay |\n|---|---|---|---|")
    for name, all_delays in sorted(delays.items()):
        found = [delay for delay in all_delays if delay is not None]
        median = f"{statistics.median(found):.0f} s" if found else "none"
        print(f"| `{name}` | {len(found)} of {len(all_delays)} | {in_time[name]} | {median} |")
    print(f"\nIncident precision: {true} of {total} ({true / total:.3f})")
    print(f"Incidents on each clean day: {clean_incidents}")
    print(f"Largest share of a clean day in alarm: {max(clean_shares):.3%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])

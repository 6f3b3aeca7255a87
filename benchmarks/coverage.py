"""The time that `coverage` takes on BATADAL, and what `observer` does to the scores there."""

import tempfile
from dataclasses import replace
from pathlib import Path

import loopwarden
from benchmarks.process import ATTACKED, CLEAN_YEAR, TIMETABLE, row, split
from benchmarks.timing import LOOPWARDEN, in_turns
from loopwarden.detectors import observer
from loopwarden.model.file import load_model, save_model

TRAINING_ROWS = 243 * 24


def without_loops(path):
    model, stripped = load_model(path), path.with_name("no-loops.model")
    nothing = {name: table[:0] for name, table in model.states[observer.NAME].items()}
    save_model(replace(model, states=model.states | {observer.NAME: nothing}), stripped)
    return stripped


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Path(name) / "plant.model"
        training, held_out = split(CLEAN_YEAR, TRAINING_ROWS, folder)
        loopwarden.learn(training, model)
        command = LOOPWARDEN, "coverage", model, held_out, "--report", folder / "coverage.html"
        run = in_turns({"coverage": command})["coverage"]
        print(run.output.splitlines()[0])
        print(f"{run.cpu:.1f} CPU s, {run.wall:.1f} s in all, {run.megabytes:.0f} MB\n")

        loopwarden.learn(CLEAN_YEAR, model)
        print("| dataset04 | F1 | S | Found | False incidents | Normal rows in alarm |")
        print("|---|---|---|---|---|---|")
        for title, path in {"With": model, "Without": without_loops(model)}.items():
            row(f"{title} `observer`", loopwarden.evaluate(path, ATTACKED, TIMETABLE).whole)


if __name__ == "__main__":
    main()

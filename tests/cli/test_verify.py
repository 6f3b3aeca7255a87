import inspect
import json
import shutil

import pytest

from loopwarden.cli.verify import verify
from loopwarden.markov import Rule
from loopwarden.markov.observer import MAX_STATES
from tests.markov.checks import assert_holds, assert_nulls_have_reasons
from tests.markov.models import EXAMPLES, PAPER
from tests.support import run
from tests.test_docs import example

ROOT = EXAMPLES.parents[1]


def test_json_with_every_analysis():
    options = ["--deadline", 2, "--time", 1, "--advise", "--threshold", 0.9, "--trials", 50]
    result = json.loads(run("verify", PAPER, "--json", "--set", "start=1,4,7", *options).stdout)
    expected = ROOT / "tests" / "markov" / "data" / "lefebvre-2020.expected.json"
    assert_holds(result, json.loads(expected.read_text()))
    assert_nulls_have_reasons(result)
    assert result["attacks"]["A2"].keys() >= {"detection_within", "at_times", "advice", "rule"}
    assert result["sets"]["start"]["shortest_proof"] == []


def test_the_walk_through_shows_what_the_command_prints():
    assert run("verify", PAPER).stdout in (ROOT / "docs" / "markov.md").read_text()


def test_files_that_it_writes(tmp_path):
    files = ["--graphs", "g", "--prism", "v", "--report", "r.html", "--simulate", "run.csv"]
    run("verify", PAPER, *files, cwd=tmp_path)
    pictures = {
        f"{name}.{kind}" for name in ("model", "observer", "verifier") for kind in ("dot", "svg")
    }
    written = {path.name for path in tmp_path.rglob("*.*")}
    assert written == pictures | {"v.tra", "v.lab", "v.sta", "r.html", "run.csv"}
    assert len(run("estimate", PAPER, tmp_path / "run.csv").stdout.splitlines()) > 500


def test_naming_attacks_in_an_automaton(tmp_path):
    file = tmp_path / "plant.fsm"
    file.write_text("2\n0,0 0 2\ntick 0,0 c o\nleak 0,1 uc uo\n0,1 0 1\ndr\x1bip 0,1 uc o\n")
    text = run("verify", file, "--attack", "wet=0,1", "--fault", "leak", "--advise").stdout
    assert "Attack wet: always detected" in text
    assert "Attack leak: always detected" in text
    assert "dr\\x1bip" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--attack", "X=99"], "lefebvre-2020.toml: attack 'X': unknown state '99'"),
        (["--deadline", "-1"], "a deadline must be a finite number from 0 up"),
        (["--report", PAPER.name], "is the model itself"),
        (["--max-states", "5"], "lefebvre-2020.toml: the observer is too large"),
    ],
)
def test_bad_input(tmp_path, options, message):
    shutil.copy(PAPER, tmp_path)
    result = run("verify", PAPER.name, *options, status=2, cwd=tmp_path)
    assert message in result.stderr
    assert not result.stdout


def test_defaults_are_those_of_the_library():
    defaults = {name: value.default for name, value in inspect.signature(verify).parameters.items()}
    assert Rule(1, defaults["trials"], defaults["max_history"], defaults["seed"]) == Rule(1)
    assert defaults["max_states"] == MAX_STATES


def test_the_walk_throughs_python_example(capsys):
    exec(example("docs/markov.md", "python"), {})
    assert capsys.readouterr().out.startswith("never ")

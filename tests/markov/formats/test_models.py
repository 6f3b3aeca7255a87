import csv
import json
import re
from pathlib import Path

import pytest

from loopwarden.base.errors import InputError
from loopwarden.markov import (
    Jump,
    Model,
    build_verifier,
    observe,
    read_model,
    verify,
    write_model,
    write_prism,
)
from tests.markov.checks import assert_holds
from tests.markov.models import EXAMPLES, PAPER, model_of, paper, random_model
from tests.support import shared

DATA = Path(__file__).parents[1] / "data"

GEN = """<Generator name="pump" ftype="System">
% A comment with "quotes" and a <Tag>.
<Alphabet>
start +C+  leak +Co+  "2nd stop"
</Alphabet>
<States>
idle#1  a&amp;b#3
<Consecutive> 5 6 </Consecutive>
</States>
<TransRel>
idle start a&amp;b
3 leak 5
5 "2nd stop" idle
</TransRel>
<InitStates> idle 6 </InitStates>
<MarkedStates/>
</Generator>
"""
FSM = "2\n\nidle\t1\t1\nstart\trun dry\tc\to\n\nrun dry\t0\t1\nleak\tidle\tuc\tuo\n"
TRA = "# Transitions (CTMC)\n3 3\n0 1 .5\n1 2 2 buzz\n2 0 1e0 reset\n"
LAB = '# Labels\n0="init" 1="deadlock" 2="forged" 3="idle"\n0: 0 3\n1: 2\n2: 2\n'
TOML = 'initial = "a"\njumps = [{ from = "a", to = "b", rate = 1, label = "x" }]\n'


@pytest.fixture
def read(tmp_path):
    def read(suffix, text, lab=LAB, encoding="utf-8"):
        (tmp_path / "model.lab").write_text(lab)
        (tmp_path / f"model{suffix}").write_bytes(text.encode(encoding))
        return read_model(tmp_path / f"model{suffix}")

    return read


@pytest.mark.parametrize(
    "expected", sorted(DATA.glob("*.expected.json")), ids=lambda path: path.name
)
def test_models_with_known_figures(expected):
    name = expected.name.replace(".expected.json", ".toml")
    model = read_model(PAPER if name == PAPER.name else DATA / name)
    assert_holds(verify(model).to_json(), json.loads(expected.read_text()))


def test_observer_sizes_match_other_tools():
    with shared("data/automata/MANIFEST.tsv").open() as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    assert len(rows) == 20
    for row in rows:
        model = read_model(shared(f"data/automata/{row['file']}"))
        sizes = [len(model.states), len(model.jumps), len(observe(model))]
        assert sizes == [int(row[key]) for key in ("states", "transitions", "observer_states")], row


def test_libfaudes(read):
    model = read(".gen", GEN)
    assert model.states == ("idle", "a&b", "5", "6")
    assert model.initial == {"idle": 0.5, "6": 0.5}
    assert model.jumps == (
        Jump("idle", "a&b", None, "start", "start"),
        Jump("a&b", "5", None, None, "leak"),
        Jump("5", "idle", None, "2nd stop", "2nd stop"),
    )


def test_umdes(read):
    model = read(".fsm", FSM)
    assert model.initial == {"idle": 1}
    assert model.jumps == (
        Jump("idle", "run dry", None, "start", "start"),
        Jump("run dry", "idle", None, None, "leak"),
    )


@pytest.mark.parametrize(
    ("suffix", "text"),
    [(".tra", TRA), (".pexp", f"{TRA}\n# States\n(s)\n0:(0)\n\n{LAB}\n# Reward structure\n3 0\n")],
)
def test_prism(read, suffix, text):
    model = read(suffix, text)
    assert model.jumps == (
        Jump("0", "1", 0.5),
        Jump("1", "2", 2, "buzz"),
        Jump("2", "0", 1, "reset"),
    )
    assert (model.attacks, model.sets) == ({"forged": ("1", "2")}, {"idle": ("0",)})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_model_saved_on_windows(read, encoding):
    model = read(".TOML", TOML.replace("x", "Füllstand").replace("\n", "\r\n"), encoding=encoding)
    assert model.labels == ("Füllstand",)


def test_states_may_be_bare_numbers(read):
    model = read(".toml", "initial = 1\njumps = [{from=10, to=1, rate=1}, {from=1, to=2, rate=1}]")
    assert model.states == ("1", "2", "10")


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".toml", TOML.replace("1,", "-1,"), "jump 1 (from 'a' to 'b'): the rate -1 is negative"),
        (".toml", TOML.replace("label", "lable"), "jump 1: unknown key 'lable'"),
        (".toml", TOML.replace('to = "b",', ""), "jump 1: 'to' is missing"),
        (".toml", TOML.replace("1,", "1,5,"), "line 2"),
        (".toml", TOML + '[attacks]\nA = ["c"]', "attack 'A': unknown state 'c'"),
        (".toml", TOML + '[attacks]\nA = "b"', "expected a list"),
        (".toml", TOML + '[attacks.A]\nstart = "often"', "start: the rate 'often' is not a number"),
        (".toml", TOML + '[attacks.A]\ndelete = ["y"]', "unknown label 'y'"),
        (".toml", TOML + '[attacks]\nA = ["b"]\nB = { start = 1 }', "all attacks in one form"),
        (".toml", "", "'initial' is missing"),
        (".tra", TRA.replace(".5", "-.5"), "line 3: the rate -0.5 is negative"),
        (".tra", TRA.replace("1 2 2", "1 3 2"), "line 4: unknown state 3"),
        (".tra", TRA.replace("3 3", "3 4"), "declares 4 transitions, but 3 follow"),
        (".tra", TRA.replace("3 3", "3000000000 3"), "line 2: more states than the limit"),
        (".tra", TRA.replace("CTMC", "DTMC"), "line 1: the model's type is DTMC"),
        (".fsm", FSM.replace("leak\tidle", "leak\tidel"), "line 7: unknown state 'idel'"),
        (".fsm", FSM.replace("2", "3"), "ends where a state"),
        (".fsm", FSM.replace("2", "1"), "line 6: more follows"),
        (".fsm", FSM.replace("uo", "no"), "line 7: expected o or uo"),
        (".gen", GEN.replace("3 leak", "4 leak"), "line 12: unknown state '4'"),
        (".gen", GEN.replace("3 leak", "3 lake"), "line 12: unknown event 'lake'"),
        (".gen", GEN.replace("5 6", "5 9999999999"), "line 8: more states than the limit"),
        (".gen", GEN[: GEN.index("</TransRel>")], "ends inside <TransRel>"),
        (".gen", "<Generator><StateSet/></Generator>", "XML format"),
        (".txt", TOML, "must end in .toml"),
    ],
)
def test_faults_are_named_with_their_place(read, suffix, text, message):
    with pytest.raises(InputError, match=rf"model\{suffix}: .*{re.escape(message)}"):
        read(suffix, text)


def test_a_fault_in_the_labels_names_their_file(read):
    with pytest.raises(InputError, match=r"model\.lab: line 5: unknown label '7'"):
        read(".tra", TRA, lab=LAB.replace("2: 2", "2: 7"))


def test_what_is_written_reads_back(tmp_path):
    odd = 'a "b"\\\n\x7f 🚰'
    models = [
        random_model(1),
        read_model(EXAMPLES / "tank.toml"),
        Model([Jump(odd, "x", None, odd)], odd, {odd: ["x"]}),
    ]
    for model in models:
        write_model(model, tmp_path / "copy.toml")
        copy = read_model(tmp_path / "copy.toml")
        for part in ("states", "jumps", "initial", "attacks", "sets"):
            assert getattr(copy, part) == getattr(model, part)


def test_the_exported_verifier_has_the_verifiers_probabilities(tmp_path):
    tra, _, sta = write_prism(build_verifier(paper()), tmp_path / "verifier")
    sets = verify(read_model(tra)).attacks
    assert sets["in_A2"].time_share == pytest.approx(3 / 14)
    assert sets["detected_A2"].time_share == pytest.approx(1 / 14)
    assert sta.read_text().splitlines()[:2] == ["(plant,estimate)", "0:(0,0)"]


def test_export_of_dead_ends_odd_names_and_an_uncertain_start(tmp_path):
    model = model_of("a b 2 x", {"a": 0.25, "b": 0.75}).with_sets({"p-1": ["b"], "p 1": ["b"]}, {})
    tra, lab, _, dist = write_prism(build_verifier(model), tmp_path / "verifier")
    assert tra.read_text() == "3 3\n0 2 2.0\n1 1 1.0\n2 2 1.0\n"
    assert lab.read_text().splitlines() == [
        '0="init" 1="deadlock" 2="in_p_1" 3="detected_p_1" 4="in_p_1_" 5="detected_p_1_"',
        "0: 0",
        "1: 0 1 2 4",
        "2: 1 2 3 4 5",
    ]
    assert dist.read_text() == "0.25\n0.75\n0.0\n"

import re

import pytest

from loopwarden.base.errors import InputError
from loopwarden.markov import read_events, simulate, write_events
from tests.markov.models import paper


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "events.csv").write_bytes(text.encode())
        return read_events(tmp_path / "events.csv", paper())

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time,label\n0.5,a\n2,\n2.5,b\n",
        "\ufefftime,label\r\n0.5,a\r\n2\r\n2.5,b",
        "Time (s);Label\n0,5;a\n2;\n2,5;b\n",
        "label\ttime\tnote\na\t.5\tfirst\n\t2\t\nb\t25e-1\t\n",
        'Pump log\n\n"time", "label"\n 0.5 , a \n\n,\n"2",""\n2.5,"b"\n\n',
        "time,label,\n0.5,a,\n2,,\n2.5,b,\n",
    ],
)
def test_files_as_people_save_them(read, text):
    events = read(text)
    assert (events.times.tolist(), events.labels.tolist()) == ([0.5, 2, 2.5], [0, -1, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\ntime,label\n\n1,a\n2,z\n", "line 5: unknown label 'z'"),
        ("time,label\n1,a\n,b\n", "line 3: the time '' is not a number"),
        ("time,label\nnan,a\n", "line 2: the time 'nan' is not a number"),
        ("time,label\n2026-01-01T10:00,a\n", "line 2: the time '2026-01-01T10:00' is not a number"),
        ("label,time\na,1,5\n", "line 2: more fields than the header has"),
        ("time;label\n1,5;a\n2.000;b\n", "line 3: the time '2.000' has a point"),
        ("time\tlabel\n2\ta\n1,500\tb\n", "line 3: the comma in '1,500' may mark"),
        ("time,label,time\n", "two columns named 'time'"),
        ("1,a\n2,b\n", "there is no header"),
        ("", "there is no header"),
    ],
)
def test_faults_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=rf"events\.csv: .*{re.escape(message)}"):
        read(text)


def test_what_is_written_reads_back(tmp_path):
    events = simulate(paper(), 100).events
    write_events(events, paper(), tmp_path / "events.csv")
    copy = read_events(tmp_path / "events.csv", paper())
    assert (copy.times.tolist(), copy.labels.tolist()) == (
        events.times.tolist(),
        events.labels.tolist(),
    )

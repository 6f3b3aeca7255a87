"""Real Dask schedulers and workers, all on loopback and all started here."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

import loopwarden
from loopwarden.base.snapshots import fingerprint
from loopwarden.sites import cluster
from loopwarden.sites.listing import MAX_SITES, read_listing
from loopwarden.sites.task import judge_site, stem_of
from tests.monitor.running import free_port
from tests.support import run

# Workers keep their place after every chunk, and with a file named `hold` then stand still.
PRELOAD = """
import os, pathlib, time
from loopwarden.pipeline.checkpoints import Checkpoint

def keep(self, state):
    if pathlib.Path("hold").exists():
        self.write(state)
        pathlib.Path(f"held-{os.getpid()}").write_text(self._path.name)
    while pathlib.Path("hold").exists():
        time.sleep(0.02)

def load(self, load=Checkpoint.load):
    if (state := load(self)) is not None:
        pathlib.Path(f"resumed-{self._path.name}").touch()
    return state

Checkpoint.keep, Checkpoint.load = keep, load
"""


def entry(name, model="0/plant.model", inputs="0/today.pcap"):
    return f"[[site]]\nname = {json.dumps(name)}\nmodel = '{model}'\ninputs = '{inputs}'\n"


@pytest.fixture(scope="module")
def utility(tmp_path_factory):
    """The folder of eight sites, and the incidents that `detect` finds at each."""
    folder, expected = tmp_path_factory.mktemp("utility"), {}
    for number in range(8):
        attacks = [["frozen"], ["scan"], ["flood"]][number % 3]
        day = loopwarden.simulate(
            folder / str(number), seed=number, normal_hours=1, hours=2, attacks=attacks
        )
        model = folder / str(number) / "plant.model"
        loopwarden.learn(day.normal, model, day.site)
        incidents = loopwarden.detect(model, day.today).incidents
        expected[f"works {number}"] = [incident.record() for incident in incidents]
    entries = (entry(f"works {n}", f"{n}/plant.model", f"{n}/today.pcap") for n in range(8))
    (folder / "sites.toml").write_text("".join(entries))
    assert all(expected.values())
    return folder, expected


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def dask_cluster(folder, workers, *options):
    """The scheduler's address, and the processes: its own, then the workers'."""
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", "scheduler.json", *options]
    (folder / "preload.py").write_text(PRELOAD)
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--preload", "preload.py"]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *role, *common], cwd=folder, stderr=subprocess.DEVNULL
        )
        for role in [["scheduler", "--port", "0"], *[worker] * workers]
    ]
    try:
        announced = folder / "scheduler.json"
        wait_for(lambda: announced.exists() and announced.read_text().endswith("}"))
        yield json.loads(announced.read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def by_site(fleet):
    return {site.name: [each.record() for each in site.incidents] for site in fleet.sites}


def test_eight_sites_give_what_eight_runs_do_even_if_a_worker_is_killed(utility, tmp_path):
    folder, expected = utility
    listing = folder / "sites.toml"
    with ThreadPoolExecutor() as threads, dask_cluster(tmp_path, 2) as (address, processes):
        with Client(address) as client:
            client.wait_for_workers(2, 120)
        assert by_site(loopwarden.detect_sites(listing, scheduler=address)) == expected
        assert not list(tmp_path.glob("resumed-*"))

        (tmp_path / "hold").touch()
        fleet = threads.submit(loopwarden.detect_sites, listing, scheduler=address)
        held = tmp_path / f"held-{processes[1].pid}"
        place = wait_for(lambda: held.exists() and held.read_text())
        os.kill(processes[1].pid, signal.SIGKILL)
        (tmp_path / "hold").unlink()
        assert by_site(fleet.result(120)) == expected
    assert (tmp_path / f"resumed-{place}").exists()
    assert not list(folder.glob(".*checkpoints"))


def test_a_run_that_loses_its_scheduler_says_so_and_keeps_its_place(utility, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 5)
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as threads, dask_cluster(tmp_path, 1) as (address, processes):
        options = {"scheduler": address, "checkpoints": tmp_path / "places"}
        fleet = threads.submit(loopwarden.detect_sites, utility[0] / "sites.toml", **options)
        wait_for(lambda: list(tmp_path.glob("held-*")))
        processes[0].kill()
        with pytest.raises(loopwarden.InputError, match="scheduler was lost"):
            fleet.result(60)
    assert list(tmp_path.glob("places/*.place"))


def test_the_command_merges_sites_and_names_one_that_fails(utility, tmp_path):
    folder, expected = utility
    hostile = "<script>\x1b[2J"
    listing = folder / "some.toml"
    listing.write_text(
        entry("works 0")
        + entry(hostile, "1/plant.model", "1/today.pcap")
        + entry("lost", inputs="gone.pcap")
    )
    result = run("sites", listing, "--json", "--report", tmp_path / "all.html", status=3)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    named = [("works 0", "works 0"), (hostile, "works 1")]
    merged = [{"site": name} | each for name, own in named for each in expected[own]]
    assert records == sorted(merged, key=lambda record: record["start"])
    assert f"lost: Not judged: {folder / 'gone.pcap'}: no such file" in result.stderr
    assert "\x1b" not in result.stderr
    page = (tmp_path / "all.html").read_text()
    assert "at 2 of 3 sites; 1 site not judged" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_local_workers_listen_on_loopback_under_tls():
    with cluster.local_workers(1, 1) as client:
        members = client.scheduler_info(n_workers=-1)
        assert all(each.startswith("tls://") for each in (members["address"], *members["workers"]))
        pids = os.getpid(), *client.run(os.getpid).values()
        sockets = [each for pid in pids for each in psutil.Process(pid).net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def certificate(folder, name):
    made = Security.temporary()
    (folder / f"{name}.pem").write_text(made.tls_ca_file)
    (folder / f"{name}.key").write_text(made.tls_client_key)
    return loopwarden.Tls(folder / f"{name}.pem", folder / f"{name}.pem", folder / f"{name}.key")


def test_a_scheduler_under_tls_takes_only_its_own_certificates(utility, tmp_path, monkeypatch):
    (listing := utility[0] / "one.toml").write_text(entry("works 0"))
    ours, theirs = certificate(tmp_path, "ours"), certificate(tmp_path, "theirs")
    options = "--tls-ca-file", ours.ca_file, "--tls-cert", ours.cert, "--tls-key", ours.key
    with dask_cluster(tmp_path, 0, *options) as (address, _):
        assert address.startswith("tls://127.0.0.1:")
        monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 1)
        for tls, cause in (
            (theirs._replace(ca_file=ours.ca_file), "refuses us"),
            (ours._replace(key=theirs.key), "not a pair"),
            (None, "--tls-cert"),
        ):
            with pytest.raises(loopwarden.InputError, match=cause):
                loopwarden.detect_sites(listing, scheduler=address, tls=tls)


def test_the_commands_of_the_page(utility, tmp_path):
    folder, expected = utility
    page = (Path(__file__).parents[2] / "docs/sites.md").read_text()
    [listing], blocks = (re.findall(rf"```{kind}\n(.*?)```", page, re.S) for kind in ("toml", "sh"))
    (tmp_path / "sites.toml").write_text(listing)
    for number, name in enumerate(["north", "south"]):
        (tmp_path / name).symlink_to(folder / str(number))
    shutil.copy(certificate(tmp_path, "dask").cert, tmp_path / "ca.pem")
    # A worker that is asked to stop just as its scheduler does can wait for it for ever.
    script = "trap 'kill -KILL $(jobs -p); wait' EXIT\n" + "".join(blocks).replace(
        "8786", str(free_port())
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "capture_output": True}
    done = subprocess.run(["bash", "-ec", script], text=True, check=False, timeout=300, **options)
    for name in ("works 0", "works 1"):
        assert done.stdout.count(expected[name][0]["summary"]) >= len(blocks), done.stderr
    assert done.stdout.count("at 2 of 2 sites.") == len(blocks)


@pytest.mark.parametrize(
    "address",
    ["tcp://192.0.2.1:8786", "dask.invalid:8786", "ws://[2001:db8::1]:1", "127.0.0.1.invalid:1"],
)
def test_beyond_loopback_nothing_is_sent_without_tls(address, monkeypatch):
    monkeypatch.setattr(cluster, "_connected", lambda *given: pytest.fail("it would connect"))
    with pytest.raises(loopwarden.InputError, match="TLS"), cluster.remote_workers(address, None):
        pass


def test_a_finished_site_is_not_judged_again_until_its_input_changes(utility, tmp_path):
    site = read_listing(utility[0] / "sites.toml")[0]
    result = tmp_path / f"{stem_of(site)}.result"
    first, written = judge_site(site, tmp_path, fingerprint()), result.stat().st_ino
    assert (judge_site(site, tmp_path, fingerprint()), result.stat().st_ino) == (first, written)
    site.inputs[0].touch()
    assert judge_site(site, tmp_path, fingerprint()) == first
    assert result.stat().st_ino != written
    assert "another release" in judge_site(site, tmp_path, "other").verdict


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (entry("a") * 2, "2 sites are named 'a'"),
        (entry("a").replace("inputs", "input"), "site 1, inputs"),
        ("", "site: Field required"),
        ("name,model\n", "not a TOML list of sites"),
        (entry("a") * (MAX_SITES + 1), "at most 10000"),
    ],
    ids=["twice", "misspelt", "empty", "csv", "many"],
)
def test_a_bad_list(tmp_path, text, cause):
    (tmp_path / "sites.toml").write_text(text)
    with pytest.raises(loopwarden.InputError, match=cause):
        loopwarden.detect_sites(tmp_path / "sites.toml")

"""The real EtherNet/IP captures, through the command line."""

import json
import subprocess

import pytest

from tests.support import program, run, shared

RIO, PLANT = "swat_enip_readDI_WIFI_RIO_1.pcapng", "iti_EthernetIP-CIP.pcap"
ENGINEERING = {"stop", "program_download", "tag_listing"}


def capture(name):
    return shared(f"data/captures/enip/{name}")


def learned_from_the_start(name, share, folder):
    """The model of that share of a capture's time, and the rest of the capture."""
    command = [program("tshark"), "-r", capture(name), "-Tfields", "-eframe.time_relative"]
    times = list(
        map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    )
    early = f"1-{sum(time < share * times[-1] for time in times)}"
    for options, part in ((["-r"], "start"), ([], "rest")):
        subprocess.run(
            [program("editcap"), *options, capture(name), folder / part, early], check=True
        )
    run("learn", folder / "start", "-o", folder / "model")
    return folder / "model", folder / "rest"


@pytest.fixture(scope="module")
def testbed(tmp_path_factory):
    return learned_from_the_start(RIO, 1 / 2, tmp_path_factory.mktemp("testbed"))


def detect(model, path):
    return [json.loads(line) for line in run("detect", model, path, "--json").stdout.splitlines()]


def kinds(incidents):
    return {finding["kind"] for incident in incidents for finding in incident["findings"]}


def test_a_new_client_among_io_streams(testbed):
    (incident,) = detect(*testbed)
    assert incident["devices"] == ["192.168.1.10", "192.168.1.234"]
    assert (incident["severity"], kinds([incident])) == (
        "high",
        {"new_client", "new_function", "new_range"},
    )


def test_the_so_called_upload_is_a_stop_and_a_download(testbed):
    path = capture("swat_enip_upload_plc1.pcapng")
    incidents = detect(testbed[0], path)
    assert kinds(incidents) & {*ENGINEERING, "program_upload"} == {"stop", "program_download"}
    (grave,) = [each["summary"] for each in incidents if each["severity"] == "critical"]
    assert "controller stop" in grave
    assert "program download" in grave
    assert "program_download" in run("decode", path).stdout


def test_a_tag_listing(testbed):
    incidents = detect(testbed[0], capture("swat_enip_enumarate_plc1_tags.pcapng"))
    assert kinds(incidents) & ENGINEERING == {"tag_listing"}


def test_the_rest_of_a_real_plant_has_one_new_write(tmp_path):
    model, rest = learned_from_the_start(PLANT, 2 / 3, tmp_path)
    incidents = detect(model, rest)
    (grave,) = [each for each in incidents if each["severity"] in ("high", "critical")]
    assert len(incidents) <= 4
    assert "wrote 1 to LMS_NEW_PO_AVAILABLE" in grave["summary"]
    assert not kinds(detect(model, capture(PLANT))) & ENGINEERING
    summary = json.loads(run("decode", capture(PLANT), "--json").stdout)
    assert [each["operations"] for each in summary["conversations"]] == [{}] * 4

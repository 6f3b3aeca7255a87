import json
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

import loopwarden
from loopwarden.base.text import printable
from loopwarden.monitor.outputs import events
from loopwarden.monitor.outputs.destinations import Syslog
from loopwarden.site.file import Outputs
from tests.decoy.clients import eventually
from tests.monitor.running import HOSTILE, free_port, note, rogue_write, stored, watching
from tests.scripted import routine
from tests.support import program, run

RSYSLOG = """
module(load="im{transport}")
module(load="mmpstrucdata")
input(type="im{transport}" address="127.0.0.1" port="{port}")
action(type="mmpstrucdata")
template(name="fields" type="list" option.jsonf="on") {{
  property(outname="version" name="protocol-version" format="jsonf")
  property(outname="app" name="app-name" format="jsonf")
  property(outname="level" name="syslogseverity-text" format="jsonf")
  property(outname="time" name="timereported" dateFormat="rfc3339" format="jsonf")
  property(outname="id" name="msgid" format="jsonf")
  property(outname="data" name="$!rfc5424-sd" format="jsonf")
  property(outname="text" name="msg" format="jsonf")
}}
action(type="omfile" file="{folder}/received" template="fields")
"""


@contextmanager
def rsyslog(folder, transport, port):
    (folder / "rsyslog.conf").write_text(RSYSLOG.format(**locals()))
    words = [program("rsyslogd"), "-n", "-f", folder / "rsyslog.conf", "-i", folder / "pid"]
    (received := folder / "received").touch()
    with subprocess.Popen(words) as process:
        try:
            yield lambda: [json.loads(line) for line in received.read_text().split("\n")[:-1]]
        finally:
            process.terminate()


@pytest.mark.parametrize(("transport", "cef"), [("tcp", False), ("tcp", True), ("udp", False)])
def test_rsyslog_that_was_down_gets_and_parses_every_alert(site, transport, cef):
    site.capture("captures/1", routine(500, seed=1), rogue_write(50), rogue_write(450))
    port = free_port()
    outputs = Outputs(syslog=f"{transport}://127.0.0.1:{port}", cef=cef)
    loopwarden.watch(site.model, site.state, follow=site.captures, outputs=outputs, once=True)
    with (
        rsyslog(site.folder, transport, port) as received,
        watching(site.model, site.state, follow=site.captures, outputs=outputs),
    ):
        eventually(lambda: sum(each["id"] == "incident-raised" for each in received()) >= 2, 30)
    alerts = [each for each in received() if each["id"] == "incident-raised"]
    for alert, incident in zip(alerts, stored(site.state), strict=True):
        assert (alert["version"], alert["app"], alert["level"]) == ("1", "loopwarden", "crit")
        assert alert["time"] == incident["start"]
        data = json.loads(alert["data"])["loopwarden@32473"]
        assert (data["incident"], data["tags"]) == (incident["id"], printable(HOSTILE))
        assert "T0848" in data["techniques"]
        text = alert["text"]
        if cef:
            *header, extension = re.fullmatch(r"((?:\\.|[^|\\])*)\|" * 7 + "(.*)", text).groups()
            assert (header[0], header[4], header[6]) == ("CEF:0", "incident-raised", "10")
            pairs = dict(re.findall(r"(\w+)=((?:\\.|[^=\\])*?)(?= \w+=|$)", extension))
            text = re.sub(r"\\(.)", r"\1", pairs["msg"])
        assert text == printable(incident["summary"])


def test_a_receiver_that_hangs_up_without_reading_has_not_got_it():
    def hang_up():
        """As from afar: its goodbye crosses the data, and its refusal comes later."""
        with server.accept()[0] as connection:
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)
            time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        threading.Thread(target=hang_up).start()
        output = Syslog(f"127.0.0.1:{server.getsockname()[1]}", False, None)
        with pytest.raises(OSError, match=r"reset|pipe|connected"):
            output.send([events.heartbeat(0)] * 50)


def test_a_webhook_that_fails_for_a_while_gets_every_alert(site):
    received, answers = [], [500, 302]

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = answers.pop(0) if answers else 204
            if status == 204:
                received.append((self.path, self.headers["Authorization"], event))
            self.send_response(status)
            self.end_headers()

    site.capture("captures/1", routine(100, seed=1), rogue_write(50))
    (site.folder / "token").write_text("sesame\n")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (site.folder / "outputs.toml").write_text(
            f'[outputs]\nwebhook = "http://127.0.0.1:{server.server_port}/in?key=hidden"\n'
            'webhook_token_file = "token"'
        )
        with watching(
            site.model, site.state, follow=site.captures, site=site.folder / "outputs.toml"
        ):
            eventually(lambda: any("threat" in event for *_, event in received), 20)
        server.shutdown()
    path, authorization, event = next(each for each in received if "threat" in each[2])
    assert (path, authorization) == ("/in?key=hidden", "Bearer sesame")
    assert event["loopwarden"]["tags"] == [HOSTILE]
    assert "hidden" not in str(note(site.state, "status"))


def test_ecs_lines_metrics_and_the_terminal(site):
    site.capture("captures/1", routine(100, seed=1), rogue_write(50))
    files = "--jsonl", site.folder / "alerts", "--metrics", site.folder / "metrics"
    state = "--state", site.state
    shown = run("watch", site.model, "--follow", site.captures, "--once", *state, *files).stdout
    for text in (shown, run("incidents", *state).stdout):
        assert printable(HOSTILE) in text
        assert "\x1b" not in text
    lines = (site.folder / "alerts").read_text().splitlines()
    (alert,) = [event for event in map(json.loads, lines) if "threat" in event]
    assert (alert["event"]["kind"], alert["event"]["category"]) == (
        "alert",
        ["intrusion_detection"],
    )
    assert (alert["observer"]["type"], alert["related"]["ip"]) == ("ids", ["10.0.0.5", "10.0.0.66"])
    assert (
        json.loads(run("incidents", *state, "--json").stdout)["id"]
        == alert["loopwarden"]["incident"]
    )
    families = text_string_to_metric_families((site.folder / "metrics").read_text())
    samples = {
        (each.name, *each.labels.values()): each.value for f in families for each in f.samples
    }
    assert samples["loopwarden_open_incidents", "critical"] == 1
    assert samples["loopwarden_judged_total",] > 190

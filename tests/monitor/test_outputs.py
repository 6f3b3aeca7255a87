import email.policy
import json
import re
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox
from aiosmtpd.smtp import AuthResult
from prometheus_client.parser import text_string_to_metric_families

import loopwarden
from loopwarden.base.text import printable
from loopwarden.monitor.outputs import events
from loopwarden.monitor.outputs.syslog import Syslog
from loopwarden.site.file import Outputs
from tests.decoy.clients import eventually
from tests.monitor.running import HOSTILE, free_port, note, rogue_write, stored, watching
from tests.scripted import routine
from tests.support import program, run

MUTUAL_TLS = """
global(DefaultNetstreamDriverCAFile="{0}/ca" DefaultNetstreamDriverCertFile="{0}/server"
  DefaultNetstreamDriverKeyFile="{0}/server")
module(load="imtcp" StreamDriver.Name="ossl" StreamDriver.Mode="1"
  StreamDriver.AuthMode="x509/name" PermittedPeer="monitor.example")
"""
RSYSLOG = """
{module}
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
def rsyslog(folder, transport, port, module=None):
    module = module or f'module(load="im{transport}")'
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


@pytest.fixture
def alerted(site):
    """With two incidents to tell of. Its `deliver` returns what was left undone."""
    site.capture("captures/1", routine(500, seed=1), rogue_write(50), rogue_write(450))
    site.deliver = lambda **outputs: loopwarden.watch(
        site.model, site.state, follow=site.captures, outputs=Outputs(**outputs), once=True
    )
    authority = trustme.CA()
    authority.cert_pem.write_to_path(site.folder / "ca")
    for file, name in ("server", "127.0.0.1"), ("client", "monitor.example"):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(site.folder / file)
    return site


def test_rsyslog_takes_alerts_only_with_a_client_certificate(alerted):
    def is_listening():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    folder, port = alerted.folder, free_port()
    outputs = {"syslog": f"tls://127.0.0.1:{port}", "ca_file": str(folder / "ca")}
    with rsyslog(folder, "tcp", port, MUTUAL_TLS.format(folder)) as received:
        eventually(is_listening)
        assert "Not delivered" in alerted.deliver(**outputs)[0]
        assert alerted.deliver(**outputs, certificate_file=str(folder / "client")) == []
        eventually(lambda: sum(each["id"] == "incident-raised" for each in received()) == 2)


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Requiring AUTH")
def test_mail_with_a_password_over_tls(alerted, scheme):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=tuple(given) == (b"monitor", b"sesame"), handled=False)

    folder, port, tls = alerted.folder, free_port(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server")
    security = {"tls_context" if scheme == "smtp" else "ssl_context": tls}
    security |= {
        "authenticator": check,
        "auth_required": True,
        "auth_require_tls": scheme == "smtp",
    }
    (server := Controller(Mailbox(folder / "mail"), "127.0.0.1", port, **security)).start()
    outputs = {"mail": f"{scheme}://127.0.0.1:{port}", "mail_to": ("duty@example.org",)}
    outputs |= {"mail_user": "monitor", "mail_password_file": str(folder / "password")}
    try:
        (folder / "password").write_text("sesame\n")
        assert "certificate" in alerted.deliver(**outputs)[0]
        assert alerted.deliver(**outputs, ca_file=str(folder / "ca")) == []
    finally:
        server.stop()
    files = (folder / "mail/new").iterdir()
    mails = [
        email.message_from_bytes(each.read_bytes(), policy=email.policy.default) for each in files
    ]
    for incident in stored(alerted.state):
        (mail,) = [each for each in mails if incident["id"] in each.get_content()]
        assert mail["Subject"].startswith("[Loopwarden] CRITICAL: 10.0.0.66 ")
        assert mail["X-RcptTo"] == "duty@example.org"
        assert printable(incident["summary"]) in mail.get_content()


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
        output = Syslog(Outputs(syslog=f"tcp://127.0.0.1:{server.getsockname()[1]}"))
        with pytest.raises(OSError, match=r"reset|pipe|connected"):
            output.send([events.heartbeat(0)] * 50)


@contextmanager
def webhook(answer):
    """Its address, and what it has taken. `answer` gives a status and headers for an event."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, headers = answer(event) or (204, {})
            if status == 204:
                received.append((self.path, self.headers["Authorization"], event))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def raised(received):
    events = (event for *_, event in received if event["event"]["action"] == "incident-raised")
    return [event["event"]["start"][11:19] for event in events]


def test_a_refused_event_is_set_aside_told_of_and_offered_again(alerted):
    def answer(event):
        is_first = event["event"]["action"] == "incident-raised" and "22:14" in event["@timestamp"]
        return (400, {"Retry-After": "1"}) if is_first and not is_mended else None

    words = "watch", alerted.model, "--follow", alerted.captures, "--state", alerted.state, "--once"
    with webhook(answer) as (address, received):
        is_mended = False
        assert "refused 1 event" in run(*words, "--webhook", address, status=3).stderr
        assert raised(received) == ["22:20:50"]
        is_mended = True
        run(*words, "--webhook", address)
        assert raised(received) == ["22:20:50", "22:14:10"]


def test_retry_after_is_honoured(alerted):
    def answer(event):
        times.append(time.monotonic())
        return (429, {"Retry-After": "2"}) if len(times) == 1 else None

    with webhook(answer) as (address, received):
        times = []
        assert alerted.deliver(webhook=address) == []
    assert times[1] - times[0] >= 2
    assert len(raised(received)) == 2


def test_a_webhook_goes_through_the_proxy_of_the_environment(alerted, monkeypatch):
    with webhook(lambda event: None) as (address, received):
        for name in "http_proxy", "HTTP_PROXY":
            monkeypatch.setenv(name, address)
        assert alerted.deliver(webhook="http://siem.invalid/in") == []
    assert {path for path, *_ in received} == {"http://siem.invalid/in"}


def test_a_webhook_that_fails_for_a_while_gets_every_alert(site):
    answers = [(500, {}), (302, {})]
    site.capture("captures/1", routine(100, seed=1), rogue_write(50))
    (site.folder / "token").write_text("sesame\n")
    with webhook(lambda event: answers and answers.pop(0)) as (address, received):
        (settings := site.folder / "outputs.toml").write_text(
            f'[outputs]\nwebhook = "{address}/in?key=hidden"\nwebhook_token_file = "token"'
        )
        with watching(site.model, site.state, follow=site.captures, site=settings):
            eventually(lambda: any("threat" in event for *_, event in received), 20)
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
    technique = alert["threat"]["technique"]
    assert {each.split(".")[0] for each in technique["subtechnique"]["id"]} < {*technique["id"]}
    assert not any("." in each for each in technique["id"])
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

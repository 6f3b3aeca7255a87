"""The console in a real browser, in front of a running monitor."""

import http.client
import re
import ssl
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import loopwarden
from loopwarden.monitor.store import tokens
from loopwarden.monitor.store.database import Store
from tests.decoy.clients import eventually
from tests.frames import Talk, pcap
from tests.monitor.conftest import site as site
from tests.monitor.running import HOSTILE, rogue_write, stored, watching
from tests.scripted import routine
from tests.support import program, run

PAGES = "/", "/incidents", "/devices", "/tags", "/decoy", "/coverage", "/audit"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def console(site):
    with closing(Store(site.state, create=True)) as store:
        site.tokens = {
            role: tokens.issue(store, role, role) for role in ("viewer", "operator", "engineer")
        }
    with loopwarden.run_console(site.state, port=0) as site.address:
        yield site


@pytest.fixture
def signed_in(browser, console):
    complaints = []

    def sign_in(role, path="/"):
        page = browser.new_page(base_url=console.address)
        page.on(
            "console",
            lambda each: (
                re.match(r"Failed to load|.DOM", each.text) or complaints.append(each.text)
            ),
        )
        page.on("pageerror", complaints.append)
        page.goto(path)
        page.get_by_label("Token").fill(console.tokens.get(role, role))
        page.get_by_role("button", name="Sign in").click()
        return page

    yield sign_in
    for context in browser.contexts:
        context.close()
    assert complaints == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def feed(console, seconds, *talks):
    console.capture("captures/today", routine(seconds, seed=1), *talks)


def test_signing_in_and_out_and_revoking(console, signed_in):
    expect(signed_in("lw_wrong").locator(".banner")).to_contain_text("unknown")
    page = signed_in("viewer", "/tags")
    expect(page.locator("h1")).to_have_text("Tags")
    for path in PAGES:
        assert page.goto(path).status == 200
        expect(page.locator("#health")).to_contain_text("not running")
    press(page, "Sign out")
    page.goto("/incidents")
    expect(page.locator("h1")).to_have_text("Sign in")
    page = signed_in("operator")
    run("token", "revoke", "operator", "--state", console.state)
    expect(page.locator("h1")).to_have_text("Sign in")
    assert not any(
        console.tokens["viewer"].encode() in f.read_bytes() for f in console.state.iterdir()
    )


def test_a_live_incident_and_each_action_on_it(console, signed_in):
    with watching(console.model, console.state, follow=console.captures):
        page = signed_in("engineer")
        expect(page.locator("#overview")).to_contain_text("No data has been judged")
        feed(console, 400, rogue_write(50))
        page.locator("td a.plain").first.click()
        assert page.locator("h1").text_content() == stored(console.state)[0]["summary"]
        assert page.locator("figcaption b").first.text_content() == HOSTILE
        assert page.locator(".seen").first.bounding_box()["width"] > 300
        with page.expect_download() as download:
            page.get_by_role("link", name="Download packets").click()
        words = [
            program("tshark"),
            "-r",
            download.value.path(),
            "-Y",
            "ip.src == 10.0.0.66 && modbus",
        ]
        assert "Write Single Register" in subprocess.check_output(words, text=True)

        press(page, "Acknowledge")
        expect(page.locator("#summary")).to_contain_text("acknowledged")
        press(page, "Take back acknowledgement")
        expect(page.locator("#summary")).not_to_contain_text("acknowledged")
        page.get_by_label("Comment").fill("<i>The contractor</i>")
        press(page, "Comment")
        expect(page.locator(".comment")).to_have_text("<i>The contractor</i>")
        press(page, "Retract")
        expect(page.locator(".comment")).to_have_count(0)

        press(page, "Accept as normal")
        expect(page.locator("#summary")).to_contain_text("accepted")
        feed(console, 800, rogue_write(50), rogue_write(450))
        eventually(lambda: stored(console.state, excused=True))
        assert len(stored(console.state)) == 1
        press(page, "Withdraw acceptance")
        expect(page.locator("#summary")).not_to_contain_text("accepted")
        feed(console, 900, rogue_write(50), rogue_write(450), rogue_write(850))
        eventually(lambda: len(stored(console.state)) == 2)

    for path in PAGES:
        page.goto(path)
        assert page.locator("main script, main b b").count() == 0
    expect(page.locator("#audit")).to_contain_text("engineer withdrew the acceptance")
    for query, count in ("q=10.0.0.66", 2), ("q=%25", 0), ("state=open", 1), ("to=2020-01-01", 0):
        page.goto(f"/incidents?{query}")
        expect(page.locator("td a.plain")).to_have_count(count)


def test_a_lesson_is_low_until_approved_and_can_be_undone(console, signed_in):
    def fiddling(start):
        talk = Talk(port=41_000 + start).at(start).open()
        for step in range(60):
            talk.at(start + step / 3).write(3, 800 + step % 3 * 10)
        return talk

    def kinds():
        return [
            f["kind"]
            for each in stored(console.state)
            for f in each["findings"]
            if f["detector"] == "incremental"
        ]

    (spool := console.folder / "spool").mkdir()
    with watching(console.model, console.state, follow=console.captures, spool=spool):
        page = signed_in("engineer", "/decoy")
        (spool / "visit.pcap").write_bytes(pcap(fiddling(0).records))
        expect(page.locator("#lessons")).to_contain_text("unapproved")
        expect(page.locator("#visits")).to_contain_text("60 writes")
        feed(console, 400, fiddling(20))
        eventually(lambda: kinds() == ["suspected_attack"])
        lessons = page.locator("#lessons tr[id]").count()
        for label, status in ("Approve", "approved"), ("Undo", "undone"):
            for done in range(lessons):
                press(page, label)
                expect(page.locator("#lessons").get_by_text(status, exact=True)).to_have_count(
                    done + 1
                )
            feed(console, 800, fiddling(20), fiddling(420))
            eventually(lambda: kinds() == ["suspected_attack", "known_attack"])


def test_roles_are_enforced_whatever_the_page_shows(console, signed_in):
    feed(console, 100, rogue_write(50))
    loopwarden.watch(console.model, console.state, follow=console.captures, once=True)
    path = f"/incidents/{stored(console.state)[0]['id']}"
    assert signed_in("viewer", path).locator("main button").count() == 0
    page = signed_in("operator", path)
    expect(page.get_by_role("button", name="Accept as normal")).to_have_count(0)
    page.locator("#actions [name=kind]").evaluate("field => field.value = 'accept'")
    press(page, "Acknowledge")
    expect(page.locator("main")).to_contain_text("needs the role of an engineer")
    page.goto("/audit")
    expect(page.locator("#audit")).to_contain_text("Nobody has acted")


def ask(address, path, form=None, context=None, **headers):
    url = urlsplit(address)
    kind, options = (
        (http.client.HTTPSConnection, {"context": context})
        if context
        else (http.client.HTTPConnection, {})
    )
    with closing(kind(url.netloc, **options)) as connection:
        connection.request("POST" if form else "GET", path, form, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def test_requests_from_elsewhere_are_refused(console):
    address, token = console.address, console.tokens["engineer"]
    assert {ask(address, path)[0] for path in (*PAGES, "/metrics", "/incidents/1/packets")} == {401}
    assert "loopwarden_store_bytes" in ask(address, "/metrics", Authorization=f"Bearer {token}")[2]
    assert ask(address, "/login", Host="rebound.example")[0] == 400
    assert ask(address, "/login", f"token={token}", Origin="http://other.example")[0] == 403
    _, headers, _ = ask(address, "/login?next=//other.example", f"token={token}")
    assert headers["Location"] == "/"
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    cookie = headers["Set-Cookie"].split(";")[0]
    secret = re.search(r'name="secret" value="(.+?)"', ask(address, "/", Cookie=cookie)[2])[1]
    assert ask(address, "/logout", "secret=guess", Cookie=cookie)[0] == 403
    assert ask(address, "/logout", "x" * 40_000, Cookie=cookie)[0] == 413
    assert ask(address, "/logout", f"secret={secret}", Cookie=cookie)[0] == 303


def test_odd_dates_and_a_damaged_store(console):
    token = {"Authorization": f"Bearer {console.tokens['viewer']}"}
    assert ask(console.address, "/incidents?from=0002-01-01&to=9999-01-01", **token)[0] == 200
    (console.state / "state.db").write_bytes(b"\xff" * 5000)
    assert ask(console.address, "/", **token)[0] == 503


def test_other_addresses_need_tls(console):
    refusal = run("console", "--state", console.state, "--listen", "192.0.2.1", status=2)
    assert "needs TLS" in refusal.stderr
    files = {"certificate": console.folder / "cert.pem", "key": console.folder / "key.pem"}
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    words = [
        program("openssl"),
        *words.split(),
        "-out",
        files["certificate"],
        "-keyout",
        files["key"],
    ]
    subprocess.run(words, check=True, capture_output=True)
    with loopwarden.run_console(console.state, port=0, **files) as address:
        context = ssl.create_default_context(cafile=files["certificate"])
        _, headers, _ = ask(address, "/login", f"token={console.tokens['viewer']}", context)
    assert "Secure" in headers["Set-Cookie"]

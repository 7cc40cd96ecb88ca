"""Accounts, sessions and the states of a study, with the application in this process."""

import ipaddress
import json
import socket
import ssl
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from tests.console.clients import PASSWORD, post, sign_in, soup, words
from tests.console.ledgers import add_night, bare_study, scored
from tests.flows.studies import cli, spoken
from thyroflow.flows.cli import app
from thyroflow.flows.commands.patients import forget
from thyroflow.flows.commands.status import status
from thyroflow.flows.commands.users import add_user
from thyroflow.flows.commands.worklist import Selection, worklist
from thyroflow.flows.console import cases
from thyroflow.flows.console.__main__ import behind_proxy
from thyroflow.flows.console.app import create_app
from thyroflow.flows.console.notices import notices
from thyroflow.flows.results.scores import Alert
from thyroflow.infra.execution.reaper import kill_tree
from thyroflow.registry.actor import Actor
from thyroflow.registry.alerts import AlertKind, set_alerts
from thyroflow.registry.audit import Action, audit_trail, record_action
from thyroflow.registry.orm import now
from thyroflow.registry.reviews import Review, ReviewKind, add_review


@pytest.fixture
def study(tmp_path, monkeypatch):
    context = bare_study(tmp_path)
    monkeypatch.setenv("THYROFLOW_HOME", str(context.home.path))
    return context


@pytest.fixture
def client(study):
    add_user("reviewer1", "reviewer", PASSWORD)
    return TestClient(create_app(study.home), follow_redirects=False)


def test_accounts_from_the_command_line(study, client):
    def add(name, role, password):
        arguments = ["users", "add", name, "--role", role, "--password-stdin", "--json"]
        return json.loads(CliRunner().invoke(app, arguments, input=f"{password}\r\n").stdout)

    assert add("User2", "viewer", PASSWORD)["name"] == "user2"
    assert "has an account already" in add("user2", "approver", PASSWORD)["error"]
    assert "has an account already" in add("thyroflow", "viewer", PASSWORD)["error"]
    assert "12 characters" in add("user3", "viewer", "short")["error"]
    assert "The roles are" in add("user3", "admin", PASSWORD)["error"]
    assert "cannot be a name" in add("<b>", "viewer", PASSWORD)["error"]
    assert "--password-stdin" in cli("users", "add", "user3", "--role", "viewer", code=2)["error"]

    def with_token(token):
        address = f"/api/studies/{study.name}/cases"
        return client.get(address, headers={"Authorization": f"Bearer {token}"}).status_code

    old, new = spoken("users", "token", "user2").strip(), cli("users", "token", "user2")["token"]
    assert (with_token(old), with_token(new)) == (401, 403)
    assert sign_in(client, "USER2").status_code == 303
    cli("users", "change", "user2", "--role", "reviewer")
    assert (with_token(new), client.get("/").status_code) == (200, 303)
    assert [user["name"] for user in cli("users", "remove", "user2")["users"]] == [
        "reviewer1",
        "thyroflow",
    ]
    assert (with_token(new), sign_in(client, "user2").status_code) == (401, 401)
    stored = b"".join(file.read_bytes() for file in study.home.path.glob("ledger.db*"))
    assert b"reviewer1" in stored and PASSWORD.encode() not in stored and new.encode() not in stored


def test_sessions(client):
    assert client.get("/people?x=1").headers["location"] == "/sign-in?next=%2Fpeople%3Fx%3D1"
    assert (
        client.post("/sign-in", data={"name": "reviewer1", "password": PASSWORD}).status_code == 403
    )
    assert sign_in(client, "reviewer1", next="//example.invalid").headers["location"] == "/"
    signed_in = sign_in(client, "reviewer1", next="/account")
    assert signed_in.headers["location"] == "/account"
    assert "httponly" in signed_in.headers["set-cookie"].lower()
    assert client.get("/").headers["cache-control"] == "no-store"

    earlier = TestClient(client.app, cookies=dict(client.cookies), follow_redirects=False)
    post(client, "/account", old="wrong", new="a longer password")
    assert earlier.get("/").status_code == 200
    post(client, "/account", old=PASSWORD, new="a longer password")
    assert (client.get("/").status_code, earlier.get("/").status_code) == (200, 303)
    copied = TestClient(client.app, cookies=dict(client.cookies), follow_redirects=False)
    post(client, "/sign-out")
    assert copied.get("/").status_code == 303
    assert sign_in(client, "reviewer1", "a longer password").status_code == 303


def test_wrong_passwords_are_slowed_down(study, client):
    assert [sign_in(client, "reviewer1", "wrong").status_code for _ in range(6)] == [401] * 5 + [
        429
    ]
    assert "Too many wrong passwords" in words(sign_in(client, "reviewer1"))
    assert client.get("/api/studies", auth=("reviewer1", PASSWORD)).status_code == 429
    assert sign_in(client, "thyroflow", "").status_code == 401
    password = (study.home.path / "password").read_text().strip()
    assert sign_in(client, "thyroflow", password).status_code == 303
    assert client.get("/audit").status_code == 200


def test_only_the_named_proxy_is_answered(client):
    guarded = behind_proxy(client.app, ipaddress.ip_network("192.0.2.1"))
    answers = [
        TestClient(guarded, client=(peer, 1)).get("/sign-in").status_code
        for peer in ("192.0.2.1", "192.0.2.2", "127.0.0.1")
    ]
    assert answers == [200, 403, 200]


def test_only_a_study_that_runs_is_green(study):
    well = status(study.study).model_copy(update={"champion": 1})

    def state(**changes):
        first = notices(well.model_copy(update=changes))[0]
        return first.tone, first.title

    def alert(kind):
        return (Alert(kind=kind, message="", since=now(), sent=False),)

    assert state() == ("good", "Running")
    assert state(champion=None) == ("bad", "No champion")
    assert state(overdue=True, alerts=alert(AlertKind.CHALLENGER_READY)) == ("bad", "Overdue")
    assert state(paused=True, alerts=alert(AlertKind.PAUSED)) == ("warn", "Schedule paused")
    assert state(retired=True) == ("idle", "Retired")
    tones = {kind: state(alerts=alert(kind))[0] for kind in AlertKind}
    assert tones.pop(AlertKind.CHALLENGER_READY) == "news"
    assert set(tones.values()) == {"warn", "bad"}


def test_a_closed_alert_stays_in_the_history(study, client):
    for messages in ({"": "Ages have risen."}, {}):
        with study.write() as tx:
            set_alerts(tx, AlertKind.DRIFT, messages)
    sign_in(client, "reviewer1")
    assert "Ages have risen" not in client.get(f"/studies/{study.name}").text
    row = soup(client.get(f"/studies/{study.name}/history")).select_one("tbody tr").text
    assert "Closed" in row and "Ages have risen" in row


def test_cases_stay_readable_when_the_study_file_is_not(study, client):
    add_night(study, 0, [scored("case-7", 0.3)])
    study.study.path.write_text("name = ")
    sign_in(client, "reviewer1")
    assert "The study file cannot be read" in words(client.get("/"))
    assert "case-7" in client.get(f"/studies/{study.name}/cases").text


def test_a_fault_names_no_patient(study, client, monkeypatch):
    def fail(context, selection):
        raise KeyError(secret)

    secret = "patient-4711"
    monkeypatch.setattr(cases, "worklist", fail)
    sign_in(client, "reviewer1")
    answer, log = client.get(f"/studies/{study.name}/cases"), study.home.path / "logs/errors.log"
    assert answer.status_code == 500 and "KeyError" in log.read_text()
    assert secret not in answer.text + log.read_text()


@pytest.mark.slow
def test_with_a_certificate_the_console_speaks_only_tls(study):
    folder = study.home.path
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", "c.key", "-out", "c.pem"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    (folder / "settings.toml").write_text('console_certificate = "c.pem"\nconsole_key = "c.key"')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor, place = listener.fileno(), f"127.0.0.1:{listener.getsockname()[1]}/sign-in"
        program = [sys.executable, "-Pm", "thyroflow.flows.console", str(descriptor)]
        server = subprocess.Popen(program, pass_fds=[descriptor])
    trust = ssl.create_default_context(cafile=folder / "c.pem")
    try:
        with httpx.Client(verify=trust, trust_env=False, timeout=120) as client:
            assert "secure" in client.get(f"https://{place}").headers["set-cookie"].lower()
            with pytest.raises(httpx.TransportError):
                client.get(f"http://{place}")
    finally:
        kill_tree(server)


def test_a_forgotten_patient_leaves_only_who_looked(study, client):
    add_night(study, 0, [scored("kept", 0.3), scored("case-zq7", 0.8, "patient-zq7")])
    gone = worklist(study, Selection()).cases[0]
    review = {
        "kind": ReviewKind.CONFIRMED,
        "subject": "",
        "seen": None,
        "box": None,
        "user": "reviewer1",
    }
    with study.write() as tx:
        add_review(
            tx, Review(score=gone.id, case_id=gone.case_id, patient_id=gone.patient_id, **review)
        )
    for _ in range(2):
        record_action(study.ledger, Actor("reviewer1"), Action.VIEWED_CASE, score=gone.id)
    forget(study.study, "patient-zq7")
    assert b"zq7" not in b"".join(file.read_bytes() for file in study.home.path.glob("ledger.db*"))
    # The new score takes the forgotten one's number.
    add_night(study, 1, [scored("later", 0.1)])
    assert [case.case_id for case in worklist(study, Selection()).cases] == ["later", "kept"]
    ((look, case_id),) = audit_trail(study.ledger, user="reviewer1", skip=0, limit=9)
    assert (look.action, case_id) == (Action.VIEWED_CASE, None)

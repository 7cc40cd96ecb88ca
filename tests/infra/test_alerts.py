import io
import json
import logging
import socket

import pytest

from tests.infra.processes import free_ports
from tests.infra.receiver import mailbox, receiver
from thyroflow.infra import alerts
from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
from thyroflow.infra.settings import Settings


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def at(address):
    return Settings(alert_urls=[f"json://{address}/s3cret"], heartbeat_url=f"http://{address}/beat")


def test_an_alert_arrives_as_written_despite_a_dead_receiver():
    with receiver() as (address, received):
        urls = [f"json://127.0.0.1:{free_ports(1)[0]}", "nonsense://x", f"json://{address}"]
        assert alerts.send(Settings(alert_urls=urls), "Drift in <b>", "size_mm *moved* & 갑상선")
    message = json.loads(received[0][1])
    assert (message["title"], message["message"]) == ("Drift in <b>", "size_mm *moved* & 갑상선")


def test_the_heartbeat_is_called():
    with receiver() as (address, received):
        assert alerts.beat(at(address))
    assert received == [("/beat", b"")]


def test_failure_is_false_and_logs_no_secret(monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    with receiver(status=500) as (address, _):
        for settings in (Settings(), at(address), at(f"127.0.0.1:{free_ports(1)[0]}")):
            assert not alerts.send(settings, "title", "body")
            assert not alerts.beat(settings)
    assert "s3cret" not in log.getvalue()


def test_a_receiver_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(alerts, "_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = at(f"127.0.0.1:{silent.getsockname()[1]}")
        assert not alerts.send(settings, "title", "body")
        assert not alerts.beat(settings)


def test_mail_arrives_and_each_failure_is_told_without_its_secret():
    people = "from=thyroflow@hospital.example&to=team@hospital.example"
    with mailbox("s3cret#/?@: 1") as (smtp, mail), receiver(status=404) as (hook, _):
        urls = [
            f"mailto://me:s3cret%23%2F%3F%40%3A%201@{smtp}?{people}",
            f"mailto://me:s3cret@{smtp}?{people}",
            f"mailtos://me:s3cret@{smtp}?{people}",
            f"json://{hook}/s3cret",
            f"json://127.0.0.1:{free_ports(1)[0]}/s3cret",
        ]
        alerts.check(Settings(alert_urls=urls))
        receipts = alerts.send_each(Settings(alert_urls=urls), "Drift", "size_mm moved: 갑상선")
    ((to, subject, body),) = [(m["To"], m["Subject"], m.get_body("plain")) for m in mail]
    assert (to, subject) == ("team@hospital.example", "Drift")
    assert body.get_content().strip() == "size_mm moved: 갑상선"
    assert [(r.receiver, r.problem and r.problem.partition(".")[0]) for r in receipts] == [
        ("alert_urls 1 (mailto://)", None),
        ("alert_urls 2 (mailto://)", "refused the user or the password"),
        ("alert_urls 3 (mailtos://)", "offers no STARTTLS"),
        ("alert_urls 4 (json://)", "answered with HTTP 404"),
        ("alert_urls 5 (json://)", "could not be reached"),
    ]


def test_each_study_has_its_own_heartbeat():
    with receiver() as (address, received):
        settings = Settings(heartbeat_urls={n: f"http://me:pw@{address}/{n}" for n in "ab"})
        assert [alerts.beat(settings, name) for name in ("b", "c", None)] == [True, None, None]
    assert received == [("/b", b"")]


@pytest.mark.parametrize(
    ("setting", "cure"),
    [
        ('alert_urls = ["json://a", "smtp://me:s3cret@a.example"]', "alert_urls 2: .* mailtos://"),
        ('alert_urls = ["s3cret@a.example"]', "mailtos://"),
        ('alert_urls = ["https://a.example/s3cret"]', r"alert_urls 1 .* jsons://"),
        ('alert_urls = ["mailtos://me:s3cret#1@a.example"]', "%23"),
        ('alert_urls = ["mailtos://me:s3cret/1@a.example?to=b@a.example"]', "%2F"),
        ('alert_urls = ["mailtos://me:s3cret:1@a.example"]', "%3A"),
        ('alert_urls = ["mailtos://me:s3cret@1@a.example"]', "%40"),
        ('alert_urls = ["mailtos://me@a.example:s3cret@a.example"]', "%40"),
        ('alert_urls = ["mailtos://me:s3cret@a.example?to=team"]', "whole addresses"),
        ('alert_urls = ["slak://s3cret"]', "apprise"),
        ('heartbeat_url = "a.example/s3cret"', "https://"),
        ('heartbeat_url = "https://a.example:s3cret"', "port"),
        ('heartbeat_url = "https://me:s3cret#1@a.example/"', "%23"),
        ('heartbeat_urls = {a = "htps://a.example/s3cret"}', "heartbeat_urls a: .*https://"),
        ('heartbeat_urls = {a = "http://s3cret", b = "http://s3cret"}', "for each study"),
    ],
)
def test_a_mistyped_url_is_refused_at_start_with_its_cure(tmp_path, setting, cure):
    (tmp_path / "settings.toml").write_text(setting)
    with pytest.raises(SettingsError, match=cure) as e, running(Home.open(tmp_path), (), print):
        pass
    assert "s3cret" not in str(e.value)


def test_urls_as_services_give_them_are_accepted():
    urls = [
        "mailtos://me:pw@smtp.a.example:587?from=me@a.example&to=b@a.example,c@a.example",
        "mailtos://me:pw@a.example/b@a.example",
        "mailto://relay.a.example:25?from=me@a.example&to=b@a.example",
        "https://hooks.slack.com/services/T0000000/B0000000/abcdefghijklmnopqrstuvwx",
        "tgram://123456789:abcdefg_hijklmnop/@team",
    ]
    assert alerts.check(Settings(alert_urls=urls)) is None

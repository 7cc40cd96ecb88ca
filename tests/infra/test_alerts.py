import json
import socket

import pytest

from tests.infra.processes import free_ports
from tests.infra.receiver import receiver
from thyroflow.infra import alerts
from thyroflow.infra.settings import Settings


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def at(address):
    return Settings(alert_urls=[f"json://{address}/s3cret"], heartbeat_url=f"http://{address}/beat")


def test_an_alert_arrives_as_written_despite_a_dead_receiver():
    with receiver() as (address, received):
        urls = [f"json://127.0.0.1:{free_ports(1)[0]}", "nonsense", f"json://{address}"]
        assert alerts.send(Settings(alert_urls=urls), "Drift in <b>", "size_mm *moved* & 갑상선")
    message = json.loads(received[0][1])
    assert (message["title"], message["message"]) == ("Drift in <b>", "size_mm *moved* & 갑상선")


def test_the_heartbeat_is_called():
    with receiver() as (address, received):
        assert alerts.beat(at(address))
    assert received == [("/beat", b"")]


def test_failure_is_false_and_logs_no_secret(caplog):
    with receiver(status=500) as (address, _):
        for settings in (Settings(), at(address), at(f"127.0.0.1:{free_ports(1)[0]}")):
            assert not alerts.send(settings, "title", "body")
            assert not alerts.beat(settings)
    assert "s3cret" not in caplog.text


def test_a_receiver_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(alerts, "_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = at(f"127.0.0.1:{silent.getsockname()[1]}")
        assert not alerts.send(settings, "title", "body")
        assert not alerts.beat(settings)

import json
import shutil

import pytest
import sqlalchemy

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.execution.certificates import issue_certificates
from thyroflow.infra.home import Home
from thyroflow.infra.services import console


def open_with(folder, text):
    (folder / "settings.toml").write_text(text)
    return Home.open(folder)


def test_the_environment_outranks_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_WORKERS", "3")
    monkeypatch.setenv("THYROFLOW_ALERT_URLS", '["json://a", "json://b"]')
    settings = open_with(tmp_path, 'workers = 8\nworker_memory = "2 GB"').settings
    assert (settings.workers, settings.worker_memory) == (3, 2_000_000_000)
    assert len(settings.alert_urls) == 2


def test_addresses_are_taken_as_people_write_them(tmp_path):
    home = open_with(
        tmp_path,
        '\ufeffprefect_url = "http://prefect:4200/api/"\nscheduler = "head:8786"\n'
        'ledger_url = "postgres://me:hunter2@db/ledger"',
    )
    assert home.settings.prefect_url == "http://prefect:4200"
    assert home.settings.scheduler == "tls://head:8786"
    assert home.ledger_url == "postgresql+psycopg://me:hunter2@db/ledger"
    assert "hunter2" not in repr(home)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'mlflow_pasword = "hunter2"',
            "unknown setting mlflow_pasword. Did you mean mlflow_password",
        ),
        ('ledger_url = "mysql://me:hunter2@db"', "ledger_url: must start with postgresql://"),
        ('mlflow_url = "http://me:hunter2@mlflow"', "mlflow_url: must hold no credentials"),
        ("prefect_auth = hunter2", "is not valid TOML"),
        ("workers = 0", "workers: Input should be greater than 0"),
    ],
)
def test_a_wrong_setting_is_named_without_its_value(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        open_with(tmp_path, text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["THYROFLOW_CASE_SECONDS", "THYROFLOW_ALERT_URLS"])
def test_a_wrong_variable_is_named(tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, "soon")
    with pytest.raises(SettingsError, match=name):
        Home.open(tmp_path)


def test_a_home_is_private_and_can_move(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_HOME", str(tmp_path / "old"))
    home = Home.open()
    assert home.path.stat().st_mode & 0o777 == 0o700
    home.cache.write("a/b", b"kept")
    moved = Home.open(shutil.move(home.path, tmp_path / "50% new? #1 갑상선"))
    assert moved.cache.read("a/b") == b"kept"
    engine = sqlalchemy.create_engine(moved.ledger_url)
    engine.connect().close()
    engine.dispose()
    assert (moved.path / "ledger.db").exists()


def test_a_home_of_a_newer_release_is_refused_untouched(tmp_path):
    marker = tmp_path / "home.json"
    marker.write_text(json.dumps({"release": "99.0"}))
    tmp_path.chmod(0o750)
    before = tmp_path.stat().st_ctime_ns, marker.stat().st_ctime_ns
    with pytest.raises(SettingsError, match=r"written by thyroflow 99\.0"):
        Home.open(tmp_path)
    assert (tmp_path.stat().st_ctime_ns, marker.stat().st_ctime_ns) == before


def test_a_file_cannot_be_the_home(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match="cannot be the home"):
        Home.open(tmp_path / "file")


@pytest.mark.parametrize(("mode", "holds"), [(0o2775, None), (0o1777, None), (0o755, "scans")])
def test_a_shared_folder_is_refused_as_the_home_and_left_alone(tmp_path, mode, holds):
    if holds:
        (tmp_path / holds).mkdir()
    tmp_path.chmod(mode)
    with pytest.raises(SettingsError, match=f"new folder, such as {tmp_path}/thyroflow-home"):
        Home.open(tmp_path)
    assert tmp_path.stat().st_mode & 0o7777 == mode
    assert not (tmp_path / "home.json").exists()
    assert Home.open(tmp_path / "thyroflow-home").path.stat().st_mode & 0o777 == 0o700


def test_a_folder_made_for_the_settings_and_a_copied_home_are_closed_to_others(tmp_path):
    tmp_path.chmod(0o755)
    open_with(tmp_path, "workers = 1")
    assert tmp_path.stat().st_mode & 0o077 == 0
    (tmp_path / "ledger.db").touch(0o644)
    tmp_path.chmod(0o775)
    reports = Home.open(tmp_path).reports
    assert {p.stat().st_mode & 0o077 for p in (tmp_path, reports, tmp_path / "ledger.db")} == {0}


def test_looking_at_a_mistyped_home_does_not_create_it(tmp_path):
    with pytest.raises(SettingsError, match="no home at"):
        Home.existing(tmp_path / "typo")
    assert not list(tmp_path.iterdir())
    assert open_with(tmp_path, "workers = 3") == Home.existing(tmp_path)


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ('console_host = "server"', "IP address"),
        ('console_host = "0.0.0.0"', "unencrypted"),
        ('console_certificate = "tls/member.pem"', "both"),
        ('console_certificate = "tls/ca.pem"\nconsole_key = "tls/member.key"', "its own key"),
        ('console_proxy = "10.0.0.1"', "https://"),
        ('console_proxy = "10.0.0.1"\nconsole_url = "http://a.example"', "https://"),
        ('console_url = "https://a.example/thyroflow"', "must end with the host"),
    ],
)
def test_an_unprotected_console_is_refused(tmp_path, text, cure):
    issue_certificates(tmp_path / "tls")
    with pytest.raises(SettingsError, match=cure):
        console.require_protected(open_with(tmp_path, text))


def test_a_console_with_a_certificate_is_at_https(tmp_path):
    issue_certificates(tmp_path / "tls")
    text = 'console_certificate = "tls/member.pem"\nconsole_key = "tls/member.key"'
    console.require_protected(home := open_with(tmp_path, text))
    assert console.address(home, 4300) == "https://127.0.0.1:4300"

import json
import shutil

import pytest

from tests.infra.team import HERE, ROOT, program
from thyroflow.infra.home import Home
from thyroflow.infra.services import console
from thyroflow.infra.settings import Settings

DEPLOY = ROOT / "infra/deploy"
pytestmark = pytest.mark.slow


def compose(variables):
    options = ["--env-file", DEPLOY / "example.env", "--file", DEPLOY / "compose.yaml"]
    return HERE.run(program("docker-compose"), *options, "config", "--format=json", env=variables)


def test_the_compose_file_is_valid_only_once_every_secret_is_set():
    lines = (DEPLOY / "example.env").read_text().splitlines()
    variables = {line[:-1]: "/given" for line in lines if line.endswith("=")}
    done = compose(variables)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"].values()
    assert {p["host_ip"] for service in services for p in service.get("ports", ())} == {"127.0.0.1"}
    assert [service["image"] for service in services if "build" in service] == ["thyroflow"]
    given = json.loads(done.stdout)["services"]["serve"]["environment"]
    prefix = "THYROFLOW_"
    settings = {k.removeprefix(prefix).lower(): v for k, v in given.items() if k.startswith(prefix)}
    console.require_protected(Home(DEPLOY, Settings(**settings)))
    assert len(variables) == 8
    for name in variables:
        assert name in compose(variables | {name: ""}).stderr


def test_the_units_are_valid(tmp_path):
    units = [tmp_path / unit.name for unit in DEPLOY.glob("*.service")]
    for unit in units:
        text = (DEPLOY / unit.name).read_text()
        unit.write_text(text.replace("/opt/thyroflow/bin/thyroflow", shutil.which("true")))
    done = HERE.run(program("systemd-analyze"), "verify", *units)
    assert (len(units), done.returncode, done.stderr) == (3, 0, "")

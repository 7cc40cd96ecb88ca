"""What every command shares: help, exit codes, and starting nothing that it does not need."""

import fcntl
import os
import subprocess
import sys

import pytest

from tests.flows.studies import THYROFLOW, cli, clinical_study, patients, spoken
from thyroflow.flows.cli import app
from thyroflow.infra.home import Home

COMMANDS = [command.name for command in app.registered_commands]


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


def imported(module):
    code = f"import sys, {module}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-Pc", code], capture_output=True, text=True, check=True)
    return set(done.stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    assert f"Example:\n    thyroflow {command}" in spoken(command, "--help")


def test_the_shell_completes_commands():
    asking = {
        "_THYROFLOW_COMPLETE": "complete_bash",
        "COMP_WORDS": "thyroflow pr",
        "COMP_CWORD": "1",
    }
    done = subprocess.run(
        [THYROFLOW], env=os.environ | asking, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["promote", "predictions", "prune"]


def test_help_loads_no_library_and_no_import_can_start_telemetry():
    assert imported("thyroflow.flows.cli").isdisjoint({"numpy", "pydantic", "sqlalchemy"})
    assert imported("thyroflow.flows.api").isdisjoint({"prefect", "mlflow", "distributed", "torch"})


def test_the_quick_commands_start_no_server_and_never_wait(tmp_path, empty_home):
    cohort = patients(300, 0).astype({"age": object}).assign(leak=lambda table: table.malignant)
    cohort.loc[[2, 7], "age"] = ["unknown", "\x1b[2J"]
    files = clinical_study(tmp_path, cohort, covariates=["age", "sex", "leak"])
    assert cli("status")["studies"] == []
    assert not empty_home.exists()
    with (Home.open(empty_home).path / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        checked, said = cli("check", files.study), spoken("check", files.study)
        assert cli("status", files.study)["champion"] is None
        assert cli("history", files.study)["versions"] == []
        cli("init", "clinical", "cohort.csv", "--out", "new.toml")
    assert [problem["place"] for problem in checked["problems"]] == [
        "cohort.csv row 4",
        "cohort.csv row 9",
    ]
    assert "leak all but equals the outcome" in checked["notes"][0]
    assert "large enough" in checked["outlook"]
    assert "\x1b" not in said
    assert said.splitlines()[-1] == f"Next: thyroflow train {files.study} --promote"
    assert not (empty_home / "logs").exists()


def test_check_says_when_a_cohort_is_too_small(tmp_path):
    assert "too small" in cli("check", clinical_study(tmp_path, patients(60, 0)).study)["outlook"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "absent.toml"], "absent.toml"),
        (["score", "study.toml"], "no champion"),
        (["score", "study.toml", "cohort.csv", "--out", "cohort.csv"], "is an input"),
        (["extract", "study.toml", "--out", "features.txt"], ".csv"),
        (["promote", "study.toml"], "no version"),
        (["promote", "study.toml", "--override", " "], "needs a reason"),
        (["rollback", "study.toml", "--reason", "why"], "no champion"),
        (["explain", "study.toml", "nobody"], "never scored"),
        (["init", "clinical"], "exists"),
        (["demo", "."], "not empty"),
        (["demo", "--method", "tarot"], "clinical"),
        (["tile", "a.svs", "--out", "x", "--patch-px", "0"], "--patch-px"),
        (["serve", "study.toml", "study.toml"], "Two of these"),
    ],
)
def test_bad_input_is_exit_code_2_before_anything_starts(tmp_path, empty_home, arguments, cause):
    clinical_study(tmp_path)
    assert cause in cli(*arguments, code=2)["error"]
    assert "Traceback" not in spoken(*arguments, code=2)
    assert not (empty_home / "logs").exists()

"""What Prefect is told of a run, and what can be started from it."""

import inspect
import stat

import pytest
from filelock import FileLock

from tests.flows.studies import cli, clinical_study, in_prefect, new_cases, serving
from tests.infra.homes import new_home
from tests.infra.processes import eventually
from thyroflow.flows import api
from thyroflow.flows.steps.intake import delivery


def runs_of(home, name):
    from prefect.client.schemas.filters import FlowRunFilter

    where = FlowRunFilter(name={"like_": name})
    runs = in_prefect(home, lambda client: client.read_flow_runs(flow_run_filter=where))
    return sorted(runs, key=lambda run: run.created)


def logs_of(home, run):
    from prefect.client.schemas.filters import LogFilter

    where = LogFilter(flow_run_id={"any_": [run.id]})
    return " ".join(log.message for log in in_prefect(home, lambda c: c.read_logs(where)))


def test_a_run_has_parameters_and_counts_and_names_nobody(champion, home):
    files = champion
    api.score(files.study, files.save("marked.csv", new_cases(3, 1)), out=files.folder / "out.csv")
    private = dict.fromkeys(["table", "out"], "<Private>")
    training, scoring = runs_of(home, files.name)
    assert training.parameters == {"study": files.name, "promote": True}
    assert scoring.parameters == {"study": files.name, "record": True} | private
    eventually(lambda: "Version 1: 3 scored" in logs_of(home, scoring), 30)


def test_a_stage_is_retried_after_a_services_error_and_no_other(champion, home, monkeypatch):
    files, errors, sweep = champion, [], delivery.sweep

    def failing(folder):
        if errors:
            raise errors.pop()
        sweep(folder)

    monkeypatch.setattr(delivery, "sweep", failing)
    files.save("inbox/new.csv", new_cases(3, 1))
    errors.append(api.ServiceError("The share is away."))
    assert cli("score", files.study)["out"]

    patient = "patient-" + "marked"
    errors.append(KeyError(patient))
    assert "logs/errors.log" in cli("score", files.study, code=1)["error"]
    log = home.path / "logs/errors.log"
    assert "in failing" in log.read_text()
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    failed = runs_of(home, files.name)[-1]
    assert failed.state_name == "Failed"
    assert patient not in log.read_text() + failed.state.message + logs_of(home, failed)
    assert "logs/errors.log" in api.status(files.study).alerts[0].message


def test_every_function_of_the_api_has_a_docstring():
    assert [name for name in api.__all__ if not inspect.getdoc(getattr(api, name))] == []


@pytest.mark.slow
def test_training_and_promotion_start_from_prefect_and_an_overlapping_run_is_skipped(tmp_path):
    home, files = new_home(tmp_path / "home"), clinical_study(tmp_path)

    def run(flow):
        def start(client):
            deployment = client.read_deployment_by_name(f"{flow}/{files.name}")
            return client.create_flow_run_from_deployment(deployment.id).id

        started = in_prefect(home, start)
        eventually(lambda: in_prefect(home, lambda c: c.read_flow_run(started)).end_time, 300)
        return in_prefect(home, lambda client: client.read_flow_run(started)).state_name

    with serving(home.path, files.study) as (process, _):
        assert [run("train"), run("promote")] == ["Completed"] * 2
        with FileLock(home.folder("locks") / f"{files.name}.inbox"):
            assert run("score") == "Skipped"
        lines = [process.stderr.readline() for _ in range(3)]
    assert [line.split()[2:5:2] for line in lines] == [
        ["train", "Completed"],
        ["promote", "Completed"],
        ["score", "Skipped"],
    ]
    history = api.history(files.study, home=home.path)
    assert history.champion == 1
    assert {event.user for event in history.events if event.version} == {"Prefect"}

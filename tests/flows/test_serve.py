"""`serve` with real schedules."""

import signal
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import psutil
import pytest

from tests.flows.real import lidc, xi2022
from tests.flows.studies import cli, clinical_study, in_prefect, new_cases, serving, started
from tests.infra.homes import new_home
from tests.infra.processes import alive, eventually
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.schedule import next_time
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import Decision
from thyroflow.registry.runs import RunKind
from thyroflow.registry.versions import VersionRecord

EVERY_MINUTE = "* * * * *"


def scheduled_runs(home, state):
    runs = in_prefect(home, lambda client: client.read_flow_runs())
    return [run for run in runs if run.deployment_id and run.state_name == state]


@pytest.mark.slow
@pytest.mark.parametrize(("study", "lowest", "highest"), [(xi2022, 0.80, 0.88), (lidc, 0.89, 1)])
def test_real_patients_from_training_to_scheduled_scores(
    data, tmp_path, monkeypatch, study, lowest, highest
):
    import mlflow

    home = new_home(tmp_path / "home")
    monkeypatch.setenv("THYROFLOW_HOME", str(home.path))
    files, cases = study(tmp_path, data, cron=EVERY_MINUTE)
    trained = cli("train", files.study, "--promote")
    assert (trained["verdict"], trained["promoted"]) == ("pass", True)
    assert lowest <= trained["auc"]["value"] <= highest

    with serving(home.path, files.study) as (process, announced):
        files.save("new.csv", cases).rename(files.folder / "inbox/new.csv")
        eventually(lambda: files.outbox() is not None and scheduled_runs(home, "Completed"), 180)
        assert cli("score", files.study)["out"] is None
        assert list(files.outbox().status) == ["scored"] * len(cases)

        stages = {
            task.name.rpartition("-")[0] for task in in_prefect(home, lambda c: c.read_task_runs())
        }
        assert {"extract", "hold out", "fit", "register", "gate", "promote", "score"} <= stages
        links = {artifact.data for artifact in in_prefect(home, lambda c: c.read_artifacts())}
        assert any(
            f"{announced['serving']['pages']}/studies/{files.name}" in link for link in links
        )
        with api.services():
            assert (
                int(
                    mlflow.MlflowClient().get_model_version_by_alias(files.name, "champion").version
                )
                == 1
            )

        for server, path in [
            ("prefect", "/api/flows/filter"),
            ("mlflow", "/"),
            ("pages", "/api/studies"),
        ]:
            request = urllib.request.Request(announced["serving"][server] + path)
            with pytest.raises(urllib.error.HTTPError, match="401"):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)

        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) > 4
        process.kill()
        eventually(lambda: not alive(children), 20)


@pytest.mark.slow
def test_after_downtime_one_run_catches_up_and_retraining_is_deployed(tmp_path, monkeypatch):
    from prefect.states import Running, Scheduled

    home = new_home(tmp_path / "home")
    monkeypatch.setenv("THYROFLOW_HOME", str(home.path))
    night = f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"
    files = clinical_study(tmp_path, cron=night, schedule=f'retrain = "{night}"\ntimezone = "UTC"')
    with serving(home.path, files.study):
        api.train(files.study, promote=True)
    assert not cli("status", files.study, "--check")["overdue"]

    def miss_three_nights(client):
        deployment = client.read_deployment_by_name(f"score/{files.name}").id
        client.create_flow_run_from_deployment(deployment, state=Running())
        for days in (1, 2, 3):
            due = Scheduled(scheduled_time=now() - timedelta(days))
            client.create_flow_run_from_deployment(deployment, state=due)

    in_prefect(home, miss_three_nights)
    with StudyContext.open(files.study).write() as tx:
        for table in (Decision, VersionRecord):
            tx.update(table, at=now() - timedelta(4))
    assert cli("status", "--check", code=1)["overdue"]

    files.save("inbox/new.csv", new_cases(3, 1))
    with serving(home.path, files.study) as (process, _):
        eventually(lambda: len(scheduled_runs(home, "Completed")) == 2, 180)
        assert len(scheduled_runs(home, "Cancelled")) == 3
        assert len(scheduled_runs(home, "Crashed")) == 1
        status = cli("status", files.study, "--check")
        assert (status["last_run"]["scored"], status["last_retraining"]["version"]) == (3, None)
        process.terminate()
        assert process.wait(60) == 0


@pytest.mark.parametrize("start", ["2027-03-26", "2027-10-29"])
def test_the_night_on_which_the_clocks_change_has_one_run(tmp_path, start):
    import asyncio

    from prefect.server.schemas.schedules import CronSchedule

    zone, cron = ZoneInfo("Europe/Berlin"), "30 2 * * *"
    files = clinical_study(tmp_path, cron=cron, schedule='timezone = "Europe/Berlin"')
    moment = first = datetime.fromisoformat(start).replace(tzinfo=zone)
    ours = [
        moment := next_time(api.load_study(files.study), RunKind.INBOX, moment) for _ in range(5)
    ]
    prefects = asyncio.run(CronSchedule(cron=cron, timezone=zone.key).get_dates(5, start=first))
    for times in (ours, prefects):
        days = [time.astimezone(zone).date() for time in times]
        assert [(later - day).days for day, later in pairwise(days)] == [1] * 4
    assert all(
        mine.timestamp() <= theirs.timestamp() for mine, theirs in zip(ours, prefects, strict=True)
    )


def test_ctrl_c_stops_a_command_cleanly(tmp_path):
    home = new_home(tmp_path / "home")
    with started(home.path, "train", clinical_study(tmp_path).study) as process:
        eventually(lambda: list(home.path.glob("mlflow/**/settings.json")), 180)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert process.stderr.read() == "Stopped. Run the command again to go on.\n"
    eventually(lambda: not alive(children), 20)

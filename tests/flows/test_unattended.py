"""What `serve` notices of its own runs, and what a restore holds back."""

import fcntl
import json
import os
import signal
import time
from contextlib import contextmanager
from datetime import timedelta

import psutil
import pytest

from tests.flows.studies import cli, clinical_study, in_prefect, new_cases, serving, spoken
from tests.infra.homes import new_home
from tests.infra.processes import alive, eventually, free_ports
from tests.infra.receiver import receiver
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.attempts import attempts
from thyroflow.flows.runs import with_prefect
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import Decision
from thyroflow.registry.runs import RunKind


def slowly(condition):
    """For conditions that cost something to ask."""
    return eventually(lambda: time.sleep(1) or condition(), 300)


@contextmanager
def hanging(file):
    """Under a lease, another process that opens the file waits, for 45 s by default."""
    with file.open() as held:
        # The holder is told with a signal, and this one is ignored.
        fcntl.fcntl(held, fcntl.F_SETSIG, signal.SIGWINCH)
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield


@pytest.mark.slow
def test_serve_tells_of_runs_that_die_or_hang_and_keeps_a_pause(tmp_path, monkeypatch):
    files = clinical_study(tmp_path)

    def deployment():
        return in_prefect(home, lambda c: c.read_deployment_by_name(f"score/{files.name}"))

    def start():
        number = deployment().id
        in_prefect(home, lambda client: client.create_flow_run_from_deployment(number))

    def stopped_run():
        """The next run, stopped as it reads its study file from a share that hangs."""
        start()
        (run,) = slowly(lambda: attempts(home, files.name))
        family = psutil.Process(process.pid).children(recursive=True)
        (own,) = [p for p in alive(family) if str(run.file) in [f.path for f in p.open_files()]]
        return run, own

    def told(words):
        return slowly(lambda: [body for _, body in received if words in body.decode()])

    with receiver() as (address, received):
        home = new_home(tmp_path / "home", f'alert_urls = ["json://{address}"]')
        monkeypatch.setenv("THYROFLOW_HOME", str(home.path))
        with serving(home.path, files.study) as (process, _):
            with hanging(files.study):
                run, own = stopped_run()
                own.kill()
            told("Its process was killed")

            with hanging(files.study):
                run, own = stopped_run()
                own.suspend()
            os.utime(run.file, (time.time() - 13 * 3600,) * 2)
            told("passed its time limit and was stopped")
            eventually(lambda: not alive([own]))

            settings = (home.path / "settings.toml").read_text()
            (home.path / "settings.toml").write_text("alert_urls = [")
            start()
            told("It could not start")
            (home.path / "settings.toml").write_text(settings)

            paused = deployment().id
            in_prefect(home, lambda client: client.pause_deployment(paused))
            told("is paused in Prefect")
            assert cli("status", files.study, "--check", code=1)["paused"]
            assert len(received) == 4
        with serving(home.path, files.study):
            assert deployment().paused
            in_prefect(home, lambda client: client.resume_deployment(paused))
            slowly(lambda: not api.status(files.study).paused)


def test_a_scheduled_time_that_prefect_let_pass_gets_one_run(champion, home):
    """As when `serve` starts just before it, and Prefect's scheduler just after."""
    files, due = champion, now() - timedelta(minutes=10)
    files.edit('score = ".*"', f'score = "{due.minute} {due.hour} * * *"\ntimezone = "UTC"')
    context = StudyContext.open(files.study)
    with context.write() as tx:
        tx.update(Decision, at=due - timedelta(hours=1))
    with with_prefect(home) as services:
        from prefect.client.schemas.filters import FlowRunFilter

        from thyroflow.flows.orchestration.deployments import Deployments
        from thyroflow.flows.score_inbox import score_inbox
        from thyroflow.flows.watch import Watch

        cron = context.study.schedule.score
        deployment = Deployments(services, context.ledger).add(score_inbox, context.study, cron)
        for _ in range(2):
            watch = Watch(context, {RunKind.INBOX: deployment}, due - timedelta(minutes=2))
            watch.check_schedules()
    where = FlowRunFilter(deployment_id={"any_": [deployment.id]})
    own = in_prefect(home, lambda client: client.read_flow_runs(flow_run_filter=where))
    assert len([run for run in own if run.expected_start_time < now()]) == 1

    with context.write() as tx:
        tx.update(Decision, at=due - timedelta(days=2))
    watch.check_alerts()
    assert [alert.kind for alert in api.status(files.study).alerts] == ["overdue"]
    assert api.score_inbox(files.study).alerts == ()


@pytest.mark.slow
def test_a_restore_revives_no_champion_and_delivers_nothing_twice(tmp_path, monkeypatch):
    files, other = clinical_study(tmp_path / "a"), clinical_study(tmp_path / "b")
    cases, home = new_cases(6, 1), new_home(tmp_path / "home")
    monkeypatch.setenv("THYROFLOW_HOME", str(home.path))
    with api.services():
        api.train(files.study, promote=True)
        files.edit('"size_mm", ', "")
        api.train(files.study)
        api.promote(files.study, override="a test")
        files.save("inbox/1.csv", cases[:2])
        api.score_inbox(files.study)
        cli("backup", tmp_path / "backup.tar.gz")
        api.rollback(files.study, "a test")
        files.save("inbox/2.csv", cases[2:4])
        api.score_inbox(files.study)
    before = files.outbox()
    assert list(before.model_version) == [2, 2, 1, 1, 1, 1]

    monkeypatch.setenv("THYROFLOW_HOME", str(tmp_path / "restored"))
    said = spoken("restore", tmp_path / "backup.tar.gz")
    assert f"as it was on {now().astimezone():%Y-%m-%d}" in said
    assert "The nights are held" in said
    files.save("inbox/3.csv", cases[4:])
    with api.services(), receiver() as (address, received):
        for command in ("score", "retrain"):
            assert "thyroflow resume" in cli(command, files.study, code=1)["error"]
        assert [a["kind"] for a in cli("status", files.study, "--check", code=1)["alerts"]] == [
            "held"
        ]
        assert "run thyroflow rollback first" in cli("resume", files.study, code=2)["error"]
        api.rollback(files.study, "again")
        cli("resume", files.study)
        assert api.score_inbox(files.study).scored == 6
        after = files.outbox()
        new = after[~after.case_id.isin(before.case_id)]
        assert (len(after), list(new.case_id)) == (len(before) + 2, list(cases.case_id[4:]))
        cli("status", "--check")

        # The home's heartbeat stops when any study does, and a study's own does not.
        def beats():
            received.clear()
            api.score_inbox(files.study)
            return [path for path, _ in received]

        monkeypatch.setenv("THYROFLOW_HEARTBEAT_URL", f"http://{address}/home")
        own = {files.name: f"http://{address}/own"}
        monkeypatch.setenv("THYROFLOW_HEARTBEAT_URLS", json.dumps(own))
        assert beats() == ["/own", "/home"]
        cli("score", other.study, code=2)
        assert beats() == ["/own"]
        cli("retire", other.study)
        assert beats() == ["/own", "/home"]


@pytest.mark.parametrize("command", [api.score_inbox, api.retrain])
def test_a_nightly_command_that_cannot_open_the_ledger_raises_an_alert(tmp_path, command):
    files = clinical_study(tmp_path / "study")
    with receiver() as (address, received):
        (home := tmp_path / "home").mkdir(0o700)
        ledger = f"postgresql://user:secret@127.0.0.1:{free_ports(1)[0]}/ledger"
        settings = f'alert_urls = ["json://{address}"]\nledger_url = "{ledger}"'
        (home / "settings.toml").write_text(settings)
        with pytest.raises(api.ServiceError):
            command(files.study, home=home)
    ((_, body),) = received
    assert "The ledger cannot be used" in str(body)

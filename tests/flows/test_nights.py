"""Ordinary accidents, none of which may look like a good night."""

import asyncio
import json
import shutil
import stat
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from cronsim import CronSim
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.flows.studies import cli, clinical_study, new_cases, spoken
from tests.infra.processes import free_ports
from tests.infra.receiver import mailbox, receiver
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.registry.runs import RunRecord, runs_with_cases
from thyroflow.registry.scores import ScoreRecord, recent_scores
from thyroflow.registry.versions import VersionRecord
from thyroflow.tasks.study.schedule_spec import Schedule, spell_out


def open_alerts(files):
    return {alert.kind: alert.message for alert in api.status(files.study).alerts}


def test_only_a_move_changes_which_file_a_study_is_read_from(champion, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy") / "study.toml"
    shutil.copytree(champion.folder, copy.parent, dirs_exist_ok=True)

    def known():
        return StudyContext.open(copy).ledger.studies()[champion.name]

    for command in ("status", "history", "check"):
        cli(command, copy)
    for command in ("score", "train", "retrain", "serve"):
        assert f"thyroflow move {copy}" in cli(command, copy, code=2)["error"]
    hidden = champion.study.rename(champion.folder / "unmounted")
    cli("score", copy, code=2)
    hidden.rename(champion.study)
    assert known() == champion.study

    cli("move", copy)
    assert known() == copy
    cli("score", copy)
    cli("score", champion.study, code=2)


def test_a_lost_folder_is_not_made_anew_and_a_quiet_feed_is_noticed(champion):
    files, cases = champion, new_cases(6, 1).astype({"age": object})
    cases.loc[1, "age"] = "unknown"
    files.save("inbox/ward 3/first.csv", cases.head(3))
    first = api.score_inbox(files.study)
    assert files.outbox().reason[1].startswith("ward 3/first.csv row 3: column age")
    assert list(first.table.reason) == list(files.outbox().reason)
    assert stat.S_IMODE(first.out.stat().st_mode) & 0o007 == 0

    files.save("inbox/second.csv", cases.tail(3))
    for folder, role in (("inbox", "inbox"), ("scores", "outbox")):
        away = (files.folder / folder).rename(files.folder / "away")
        cli("score", files.study, code=1)
        assert not (files.folder / folder).exists()
        assert f"The {role} is missing" in open_alerts(files)["failed_run"]
        assert "is missing" in spoken("status", files.study, "--check", code=1)
        away.rename(files.folder / folder)
    assert cli("score", files.study)["scored"] == 3
    assert list(files.outbox().case_id) == list(cases.case_id)
    cli("status", files.study, "--check")

    for days, expected in ((6, False), (8, True)):
        with StudyContext.open(files.study).write() as tx:
            tx.update(RunRecord, at=datetime.now(UTC) - timedelta(days))
        shutil.rmtree(files.folder / "scores")
        (files.folder / "scores").mkdir()
        api.score_inbox(files.study)
        assert ("quiet_feed" in open_alerts(files)) is expected
    files.save("inbox/third.csv", new_cases(1, 2))
    api.score_inbox(files.study)
    assert "quiet_feed" not in open_alerts(files)


def test_alerts_say_the_cure_and_are_shown_until_a_receiver_has_them(home, tmp_path, monkeypatch):
    files = clinical_study(tmp_path)
    assert "No receiver" in cli("alerts", "--test", code=2)["error"]
    monkeypatch.setenv("THYROFLOW_ALERT_URLS", f'["json://127.0.0.1:{free_ports(1)[0]}"]')
    cli("score", files.study, code=2)
    said = spoken("status", files.study, "--check", code=1)
    assert "(failed_run, not sent)" in said
    assert "has no champion. Run thyroflow train --promote." in open_alerts(files)["failed_run"]
    assert "could not be reached" in spoken("alerts", "--test", code=1)

    with receiver() as (hook, posted), mailbox() as (server, mails):
        urls = [f"json://{hook}", f"mailto://{server}?from=a@x.example&to=b@x.example"]
        monkeypatch.setenv("THYROFLOW_ALERT_URLS", json.dumps(urls))
        for _ in range(2):
            result = cli("alerts", "--test")
    assert list(result["tested"].values()) == [None, None]
    assert [alert["sent"] for alert in result["studies"][files.name]] == [True]
    for titles in ([json.loads(b)["title"] for _, b in posted], [m["Subject"] for m in mails]):
        assert titles.count("thyroflow: test") == 2
        assert titles.count(f"thyroflow: {files.name}: failed run") == 1


def test_check_fails_on_a_mistyped_home(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_HOME", str(tmp_path / "hmoe"))
    assert "THYROFLOW_HOME" in spoken("status", "--check", code=1)
    assert not (tmp_path / "hmoe").exists()
    cli("status", clinical_study(tmp_path).study, "--check", code=1)
    cli("status", "--check", code=1)


def test_a_renamed_study_stops_failing_the_check_and_a_retired_one_rests(champion):
    files, old = champion, champion.name

    def failing():
        from thyroflow.flows.commands.status import home_status

        return [problem for problem in home_status().problems if problem.startswith(old)]

    for has in (True, False):
        with StudyContext.open(files.study).write() as tx:
            tx.update(VersionRecord, has_applicability=has)
        assert ("before thyroflow checked applicability" in spoken("status", files.study)) != has

    files.edit(old, f"{old}-2")
    assert "now names the study" in failing()[0]
    api.train(files.study, promote=True)
    assert failing() == []
    cli("retire", old)

    files.save("inbox/broken.csv", new_cases(2, 1).drop(columns="age"))
    assert cli("score", files.study)["alerts"]
    cli("retire", files.study, "--reason", "a test")
    status = cli("status", files.study, "--check")
    assert (status["retired"], status["alerts"]) == (True, [])
    for command in ("score", "train", "serve"):
        assert "thyroflow resume" in cli(command, files.study, code=2)["error"]
    cli("resume", files.study)
    cli("score", files.study)


def test_only_the_nightly_feed_counts_and_no_record_leaves_nothing(champion):
    files, context = champion, StudyContext.open(champion.study)
    table = files.save("archive.csv", new_cases(300, 1))

    def dump():
        with context.read() as tx:
            return [len(tx.rows(each)) for each in (ScoreRecord, RunRecord)]

    out = files.folder / "out.csv"
    said = spoken("score", files.study, table, "--no-record", "--out", out)
    assert (dump(), "explain" in said) == ([0, 0], False)
    assert stat.S_IMODE(out.stat().st_mode) == 0o600

    older = new_cases(120, 2).eval("age = age + 15")
    files.save("inbox/older.csv", older.head(100))
    api.score(files.study, table)
    api.score_inbox(files.study)
    assert "age has risen" in open_alerts(files)["drift"]
    api.score(files.study, new_cases(5, 3))
    with context.read() as tx:
        assert [run.cases for run in runs_with_cases(tx, 10)] == [100]
        assert len(recent_scores(tx, 1, runs=14, fewest=100, most=2000)) == 100


def _field(low, high, *more):
    number = st.integers(low, high)
    span = st.tuples(number, number).map(lambda ends: f"{min(ends)}-{max(ends)}")
    start = st.one_of(st.just("*"), number.map(str), span)
    step = st.builds("{}/{}".format, start, st.integers(1, high))
    term = st.one_of(start, step, *map(st.just, more))
    return st.just("*") | st.lists(term, min_size=1, max_size=2).map(",".join)


@settings(max_examples=300)
@given(
    st.tuples(
        _field(0, 59),
        _field(0, 23),
        _field(1, 31, "L"),
        _field(1, 12, "FEB"),
        _field(0, 7, "5L", "7L", "1#2", "MON-FRI"),
    ).map(" ".join)
)
@example("0 2-2 * * *")
@example("0 4 * * 5L")
@example("0 4 */2 * 1")
@example("0 4 1-31 * 1")
@example("0 4 30 2 1")
@example("0 4 1 * 5L")
def test_prefect_runs_a_schedule_when_cron_would(cron):
    from prefect.server.schemas.schedules import CronSchedule

    try:
        Schedule(score=cron)
    except ValueError:
        assert "L" in cron or "#" in cron or cron.split()[2].startswith(("30", "31"))
        assert cron != "0 4 * * 5L"
        return
    start, spelt = datetime(2027, 1, 30, 23, 58, 30, tzinfo=UTC), spell_out(cron)
    schedule = CronSchedule(cron=spelt.text, day_or=spelt.day_or, timezone="UTC")
    expected = list(islice(CronSim(cron, start), 8))
    assert asyncio.run(schedule.get_dates(len(expected), start=start)) == expected


@pytest.mark.parametrize("cron", ["0 4 * * 1,5L", "0 4 1 * 1#2"])
def test_a_schedule_that_prefect_cannot_run_is_refused(cron):
    with pytest.raises(ValueError, match="needs \\* as the day"):
        Schedule(score=cron)

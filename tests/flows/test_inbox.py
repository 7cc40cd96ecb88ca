"""Nightly scoring: each case once for each version of its inputs."""

import errno
import os
import time

import pytest

from tests.flows.studies import cli, new_cases, started
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.intake import delivery
from thyroflow.flows.steps.intake.plan import ScoringPlan
from thyroflow.registry.runs import RunKind, last_delivered_run
from thyroflow.registry.scores import ScoreRecord
from thyroflow.registry.versions import VersionRecord


def newly_scored(files, **options):
    result = api.score_inbox(files.study, **options)
    assert (result.out is None) == result.table.empty
    return list(result.table.case_id)


def test_each_case_is_scored_once_for_each_version_of_its_inputs(champion):
    files, cases = champion, new_cases(5, 1)
    table = files.save("inbox/ward 3/cases.csv", cases)
    saved = table.read_bytes()
    assert newly_scored(files) == list(cases.case_id)
    assert newly_scored(files) == []
    assert table.read_bytes() == saved

    cases.iloc[::-1].assign(remark="seen").to_excel(files.folder / "inbox/copy.xlsx", index=False)
    (files.folder / "inbox/~$copy.xlsx").write_bytes(b"lock")
    assert newly_scored(files) == []

    corrected = cases.copy()
    corrected.loc[2, "age"] += 1
    files.save(table, corrected)
    assert newly_scored(files) == [cases.case_id[2]]
    files.save(table, cases)
    assert newly_scored(files) == [cases.case_id[2]]
    assert files.outbox().risk.iloc[-1] == files.outbox().risk[2]

    files.save("inbox/reused.csv", cases.head(1).assign(patient_id="someone else"))
    (reused,) = api.score_inbox(files.study).table.itertuples()
    assert (reused.status, "another patient" in reused.reason) == ("rejected", True)
    direct = api.score(files.study, cases.head(1).assign(patient_id="a third")).table
    assert (direct.status[0], "not kept" in direct.reason[0]) == ("scored", True)

    (files.folder / "inbox/reused.csv").unlink()
    assert sorted(newly_scored(files, rescore=True)) == sorted(cases.case_id)


def test_a_broken_table_holds_up_no_other_and_a_fresh_one_waits(champion):
    files = champion
    files.save("inbox/broken.csv", new_cases(2, 1).drop(columns="age"))
    files.save("inbox/good.csv", new_cases(3, 2))
    files.edit("settle_seconds = 0", "settle_seconds = 3600")
    assert (cli("score", files.study)["waiting"], files.outbox()) == (2, None)
    files.edit("settle_seconds = 3600", "settle_seconds = 0")
    result = cli("score", files.study)
    assert result["scored"] == 3
    assert ["broken.csv" in table and "age" in table for table in result["broken_tables"]] == [True]
    status = cli("status", files.study)
    assert status["last_run"]["broken_tables"] == result["broken_tables"]
    assert [alert["kind"] for alert in status["alerts"]] == ["broken_table"]
    files.save("inbox/broken.csv", new_cases(2, 1))
    result = cli("score", files.study)
    assert (result["scored"], result["alerts"]) == (2, [])


def test_a_new_champion_takes_only_what_has_no_score(champion):
    files, cases = champion, new_cases(4, 1).astype({"age": object})
    cases.loc[0, "size_mm"], cases.loc[1, "age"] = 900, "unknown"
    files.save("inbox/cases.csv", cases)
    assert list(api.score_inbox(files.study).table.status) == [
        "abstained",
        "rejected",
        "scored",
        "scored",
    ]
    files.edit('"size_mm", ', '"platelets", ')
    api.train(files.study)
    api.promote(files.study, override="a test")
    assert newly_scored(files) == [cases.case_id[0]]


@pytest.mark.slow
def test_a_run_keeps_its_version_and_yields_to_one_that_commits_first(champion, home, monkeypatch):
    """Another command promotes, and then scores, at the last moment before this run commits."""
    files = champion
    api.train(files.study)
    cases = new_cases(6, 1)
    files.save("inbox/first.csv", cases.head(3))
    to_deliver, meanwhile = ScoringPlan.to_deliver, []

    def interrupted(self, entries):
        if meanwhile:
            with started(home.path, meanwhile.pop(), files.study) as other:
                assert other.wait() == 0, other.stderr.read()
        return to_deliver(self, entries)

    monkeypatch.setattr(ScoringPlan, "to_deliver", interrupted)
    meanwhile.append("promote")
    assert api.score_inbox(files.study).version == 1
    files.save("inbox/second.csv", cases.tail(3))
    meanwhile.append("score")
    assert newly_scored(files) == []
    assert list(files.outbox().case_id) == list(cases.case_id)
    assert list(files.outbox().model_version) == [1, 1, 1, 2, 2, 2]


def test_scores_that_could_not_be_delivered_are_delivered_by_the_next_run(champion, monkeypatch):
    files, cases = champion, new_cases(4, 1)
    files.save("inbox/cases.csv", cases)

    def read_only(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(files.folder))

    with monkeypatch.context() as patch:
        patch.setattr(delivery, "write_table", read_only)
        cli("score", files.study, code=1)
    (alert,) = api.status(files.study).alerts
    assert "The outbox cannot be used: Read-only file system. Check" in alert.message
    assert str(files.folder) not in alert.message
    with StudyContext.open(files.study).read() as tx:
        assert last_delivered_run(tx, RunKind.INBOX) is None
    assert cli("score", files.study)["out"]
    assert list(files.outbox().case_id) == list(cases.case_id)


@pytest.mark.slow
def test_a_killed_run_is_finished_by_the_next(champion, home):
    files, cases = champion, new_cases(20_000, 1)
    files.save("inbox/many.csv", cases)
    log, context = home.path / "ledger.db-wal", StudyContext.open(files.study)
    with started(home.path, "score", files.study) as process:
        # The log grows while the scores are being written, before they are committed.
        while not (log.exists() and log.stat().st_size > 3_000_000):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    assert files.outbox() is None
    api.score_inbox(files.study)
    assert list(files.outbox().case_id) == list(cases.case_id)
    with context.read() as tx:
        assert len(tx.rows(ScoreRecord)) == len(cases)
    assert [path.suffix for path in (files.folder / "scores").iterdir()] == [".csv"]


def test_the_challenger_scores_into_the_ledger_and_cannot_fail_the_run(champion, home):
    files, context = champion, StudyContext.open(champion.study)
    api.train(files.study)
    files.save("inbox/first.csv", new_cases(3, 1))
    api.score_inbox(files.study)
    with context.read() as tx:
        rows = [(row.version, row.channel, row.status) for row in tx.rows(ScoreRecord)]
        run = tx.last(VersionRecord).mlflow_run
    assert rows == [(1, "inbox", "scored")] * 3 + [(2, "shadow", "scored")] * 3

    next(home.path.glob(f"mlflow/**/{run}/**/recipe.json")).write_text("{}")
    files.save("inbox/second.csv", new_cases(2, 2))
    result = api.score_inbox(files.study)
    assert {alert.kind for alert in result.alerts} == {"challenger_ready", "challenger_failed"}
    assert list(files.outbox().model_version) == [1] * 5


def test_the_table_saved_last_counts_and_an_old_one_never_comes_back(champion):
    files, case = champion, new_cases(1, 1)
    corrected = case.assign(age=case.age + 20)
    first = files.save("inbox/1.csv", case)
    files.save("inbox/1 again.csv", case)
    assert len(newly_scored(files)) == 1
    files.save("inbox/2.csv", corrected)
    assert len(newly_scored(files)) == 1
    wrong, right = files.outbox().risk

    first.rename(first.with_name("archived.csv"))
    files.save("inbox/1 again.csv", case.assign(remark="seen"))
    late = files.save("inbox/late.csv", case.assign(age=case.age + 1))
    os.utime(late, (0, 0))
    result = api.score_inbox(files.study)
    assert result.table.empty
    assert [why.split(" is not scored")[0] for why in result.broken_tables] == ["late.csv row 2"]
    api.train(files.study, promote=True)
    assert newly_scored(files) == []
    assert list(api.score_inbox(files.study, rescore=True).table.risk) == [right]
    files.save("inbox/3.csv", case)
    assert list(api.score_inbox(files.study).table.risk) == [wrong]


def test_a_new_column_neither_revives_old_exports_nor_takes_a_risk_away(champion):
    files, cases = champion, new_cases(3, 1).assign(platelets=None)
    files.save("inbox/1.csv", cases)
    files.save("inbox/2.csv", cases.assign(age=cases.age + (cases.index == 2)))
    assert newly_scored(files) == list(cases.case_id)
    files.save("inbox/3.csv", cases.head(1).assign(platelets=200))
    files.save("inbox/4.csv", cases.head(1).assign(platelets=200, size_mm=30))
    files.save("inbox/5.csv", new_cases(1, 2).assign(platelets="clotted"))
    assert len(newly_scored(files)) == 2
    files.edit('"size_mm", ', '"size_mm", "platelets", ')
    api.train(files.study)
    api.promote(files.study, override="a test")
    assert newly_scored(files) == []


def test_corrections_count_across_promotion_and_rollback(champion):
    files, cases = champion, new_cases(4, 1)
    files.save("inbox/early.csv", cases.head(1))
    newly_scored(files)
    files.edit('"size_mm", ', "")
    api.train(files.study)
    api.promote(files.study, override="a test")
    files.save("inbox/late.csv", cases.tail(3))
    assert newly_scored(files) == list(cases.case_id[1:])

    # Only version 1 reads the size, and it is version 1's risk that the ward holds.
    cases["size_mm"] += 5
    files.save("inbox/early.csv", cases.head(1))
    assert newly_scored(files) == [cases.case_id[0]]
    files.save("inbox/late.csv", cases.tail(3))
    files.save("inbox/reused.csv", cases[2:3].assign(patient_id="someone else"))
    assert list(api.score_inbox(files.study).table.status) == ["rejected"]
    assert api.explain(files.study, cases.case_id[2]).status == "scored"
    api.score(files.study, cases.tail(1).assign(age=20))

    api.rollback(files.study, "a test")
    again = api.score_inbox(files.study).table.sort_values("case_id")
    expected = api.score(files.study, cases).table.sort_values("case_id")
    assert list(zip(again.case_id, again.risk, strict=True)) == list(
        zip(expected.case_id, expected.risk, strict=True)
    )
    assert newly_scored(files) == []


def test_a_case_without_an_id_stays_one_case(champion):
    files = champion
    cases = new_cases(9, 1).drop(columns="case_id").drop_duplicates("patient_id").head(2)
    files.save("inbox/cases.csv", cases.assign(remark="", age=["unknown", 50]))
    files.save("inbox/copy.csv", cases.assign(remark="copied", age=["unknown", 50]))
    _, name = newly_scored(files)
    mended = cases.assign(remark="seen", age=[40, 50])
    files.save("inbox/cases.csv", mended)
    assert len(newly_scored(files)) == 1
    assert api.score(files.study, mended).table.case_id[1] == name
    assert api.outcomes(files.study, cases[["patient_id"]].assign(malignant=1)).recorded == 2


def test_odd_names_and_links_are_read_or_reported(champion):
    files = champion
    files.save(os.fsdecode(b"inbox/M\xfcller.csv"), new_cases(2, 1))
    files.save(os.fsdecode(b"inbox/K\xf6ln.csv"), new_cases(2, 2).drop(columns="age"))
    (files.folder / "inbox/ward").symlink_to(files.save("ward/c.csv", new_cases(2, 3)).parent)
    result = cli("score", files.study)
    assert result["scored"] == 2
    link, broken = result["broken_tables"]
    assert link.startswith("ward is a link")
    assert "ln.csv" in broken
    assert newly_scored(files) == []

"""Killing workers, the scheduler, each server and the command itself, at seeded moments."""

import random
import time
from collections import Counter
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.flows.studies import Files, started
from tests.infra.homes import new_home
from tests.infra.processes import alive, descendants, eventually
from tests.infra.team import postgres
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.registry.scores import ScoreRecord
from thyroflow.tasks.synthetic import demo_of

PROCESSES = {
    "worker": "execution.child",
    "scheduler": "servers.dask",
    "Prefect": "servers.prefect",
    "MLflow": "servers.mlflow",
}


def victims(kind, command):
    if kind == "command":
        return [psutil.Process(command.pid)]
    if kind == "PostgreSQL":
        # Losing one process makes the server drop every connection and recover from its log.
        return [
            p
            for p in psutil.Process().children(recursive=True)
            if "walwriter" in "".join(p.cmdline())
        ]
    return descendants(PROCESSES[kind], command.pid)


def scans(folder, count, seed):
    folder.mkdir(parents=True, exist_ok=True)
    cases = demo_of("ct-nomogram").generate(folder, count, seed)
    return cases.rename(columns={"arterial_image": "image", "arterial_mask": "mask"})


@pytest.mark.parametrize(
    ("database", "kills"),
    [
        # In CI, test_accidents.py kills runs on SQLite.
        pytest.param("postgresql", 3, marks=pytest.mark.slow),
        pytest.param("postgresql", 100, marks=pytest.mark.long),
        pytest.param("sqlite", 100, marks=pytest.mark.long),
    ],
)
def test_no_score_is_lost_or_doubled_and_there_is_one_champion(
    tmp_path, monkeypatch, record_property, database, kills
):
    rng, files = random.Random(f"{database} {kills}"), Files.new(tmp_path / "study")
    files.save("cohort.csv", scans(files.folder, 160, 0))
    more = """[features]
filters = ["original"]
[model]
learner = "logistic"
repeats = 2
[gate]
min_auc = 0.5"""
    files.write(
        'outcome = "malignant"\ncovariates = ["age", "tirads"]', method="ct-nomogram", more=more
    )
    kinds = ["command", *PROCESSES, *(["PostgreSQL"] if database == "postgresql" else [])]
    dropped, landed, seconds = [], Counter(), {}

    def run(arguments, *, kill=False):
        if arguments[0] == "score":
            night = f"inbox/{len(dropped)}"
            cases = scans(files.folder / night, 5, len(dropped) + 1).drop(columns="malignant")
            files.save(f"{night}/cases.csv", cases)
            dropped.extend(cases.case_id)
        begun = time.monotonic()
        with started(home.path, arguments[0], files.study, *arguments[1:]) as command:
            children, victim = [], None
            if kill:
                time.sleep(rng.uniform(0.3, 1) * seconds[arguments])
                with suppress(psutil.Error):
                    children = psutil.Process(command.pid).children(recursive=True)
                    # Of those that are running, the kind that has been killed least.
                    for kind in sorted(rng.sample(kinds, len(kinds)), key=landed.__getitem__):
                        if command.poll() is None and (found := victims(kind, command)):
                            found[0].kill()
                            victim = kind
                            break
            _, said = command.communicate(timeout=300)
        assert "Traceback" not in said, (victim, said)
        assert command.returncode in ((0, 1, -9) if victim else (0,)), (victim, said)
        eventually(lambda: not alive(children), 20)
        if victim:
            landed[victim] += 1
        else:
            seconds[arguments] = time.monotonic() - begun
        if victim == "PostgreSQL":
            eventually(ledger_answers, 60)

    def ledger_answers():
        with started(home.path, "status", files.study) as command:
            return command.wait() == 0

    with ExitStack() as stack:
        settings = ""
        if database == "postgresql":
            settings = f'ledger_url = "{stack.enter_context(postgres()).database("ledger")}"'
        home = new_home(tmp_path / "home", settings)
        monkeypatch.setenv("THYROFLOW_HOME", str(home.path))
        training, scoring = ("train", "--promote"), ("score",)
        run(training)
        run(scoring)
        seconds["promote", "--version", "1"] = 0.7 * seconds[scoring]
        while landed.total() < kills:
            (arguments,) = rng.choices(list(seconds), weights=[1, 3, 1])
            run(arguments, kill=True)
        record_property("kills", dict(landed))

        import mlflow

        with api.services():
            api.score_inbox(files.study)
            aliases = mlflow.MlflowClient().get_registered_model(files.name).aliases
        history = api.history(files.study)
        with StudyContext.open(files.study).read() as tx:
            recorded = tx.rows(ScoreRecord, ScoreRecord.channel == "inbox")

    assert (
        sorted(files.outbox().case_id) == sorted(row.case_id for row in recorded) == sorted(dropped)
    )
    assert "rejected" not in set(files.outbox().status)
    assert {path.suffix for path in (files.folder / "scores").iterdir()} == {".csv"}
    champions = [version.version for version in history.versions if version.role == "champion"]
    assert champions == [history.champion] == [int(aliases["champion"])]
    assert all(
        version.report.read_text().rstrip().endswith("</html>") for version in history.versions
    )

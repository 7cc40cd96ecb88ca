"""The ledger on SQLite and on PostgreSQL."""

import pkgutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.infra.processes import free_ports
from tests.infra.team import postgres
from thyroflow import registry
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.home import Home
from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.migrations import VERSION_TABLE
from thyroflow.registry.orm import Base
from thyroflow.registry.promotion import PromotionHistory, challenger, promote, roll_back
from thyroflow.registry.tracking import metric_names
from thyroflow.registry.versions import VerdictRecord, VersionRecord
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.verdict import GateResult
from thyroflow.tasks.tables.schema import TableSchema

TESTER = Actor("tester")


@pytest.fixture(scope="module")
def server():
    with postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def home(request, tmp_path):
    if request.param == "postgresql":
        url = request.getfixturevalue("server").database(f"ledger_{uuid.uuid4().hex}")
        (tmp_path / "settings.toml").write_text(f'ledger_url = "{url}"')
    return Home.open(tmp_path)


@pytest.fixture
def ledger(home):
    ledger = Ledger(home)
    ledger.register("s", Path("/study.toml"))
    return ledger


def gated(ledger, number, champion=None, cohort="holdout", judged=(100, 0), **checks):
    """Add a version, if it is new, and a verdict with these checks on (cases, left out)."""
    worst = "fail" if "fail" in checks.values() else "insufficient" if checks else "pass"
    judgement = {
        "verdict": worst,
        "cases": judged[0],
        "left_out": judged[1],
        "checks": [{"name": name, "verdict": said, "detail": ""} for name, said in checks.items()],
        "auc": {"value": 0.8, "low": 0.7, "high": 0.9},
    }
    with ledger.write("s") as tx:
        if not tx.last(VersionRecord, VersionRecord.number == number):
            texts = dict.fromkeys(["mlflow_run", "digest", "fingerprint", "learner", "user"], "")
            schema = TableSchema(outcome="malignant")
            numbers = {"number": number, "training_cases": 1, "extractor_revision": 1}
            tx.add(VersionRecord(schema=schema, cause="train", **numbers, **texts))
        verdict = VerdictRecord(
            version=number,
            cohort=cohort,
            source=None if cohort == "holdout" else cohort,
            separate_ids=False,
            cases=[],
            champion=champion,
            extractor_revision=1,
            result=GateResult.model_validate(judgement),
            limits={},
            report="",
            user="",
        )
        tx.add(verdict)


def promoting(ledger, number, override=None, person=True):
    with ledger.write("s") as tx:
        return promote(tx, number, Actor("tester", automatic=not person), override)


def test_the_migrations_make_the_tables_that_the_code_expects(ledger):
    for module in pkgutil.iter_modules(registry.__path__):
        import_module(f"thyroflow.registry.{module.name}")
    with ledger.read("s") as tx:
        options = {"version_table": VERSION_TABLE}
        context = MigrationContext.configure(tx.session.connection(), opts=options)
        assert compare_metadata(context, Base.metadata) == []


def test_a_ledger_from_a_newer_release_is_refused(home, ledger):
    with ledger.write("s") as tx:
        tx.session.connection().execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(SettingsError, match="newer thyroflow"):
        Ledger(home)


def test_a_failed_transaction_leaves_nothing_and_a_reader_does_not_wait(ledger):
    gated(ledger, 1)
    with suppress(ZeroDivisionError), ledger.write("s") as tx:
        assert promote(tx, 1, TESTER) is None
        with ledger.read("s") as other:
            assert PromotionHistory.of(other).champion is None
        raise ZeroDivisionError
    with ledger.read("s") as tx:
        assert PromotionHistory.of(tx).champion is None


def test_of_several_promotions_at_once_one_wins(ledger):
    numbers, together = range(1, 7), threading.Barrier(6)
    for number in numbers:
        gated(ledger, number)

    def attempt(number):
        together.wait()
        return promoting(ledger, number, "even with an override")

    with ThreadPoolExecutor(6) as pool:
        refusals = list(pool.map(attempt, numbers))
    assert refusals.count(None) == 1
    with ledger.read("s") as tx:
        assert [row.champion for row in PromotionHistory.of(tx).decisions] == [
            refusals.index(None) + 1
        ]


@pytest.mark.parametrize("check", ["independence", "replay"])
def test_two_checks_cannot_be_overridden(ledger, check):
    gated(ledger, 1, **{check: "fail"})
    assert "cannot be overridden" in promoting(ledger, 1, "please")


def test_one_pass_is_enough_unless_a_failure_stands(ledger):
    gated(ledger, 1, sample="insufficient")
    assert "sample" in promoting(ledger, 1)
    gated(ledger, 1, cohort="other site")
    gated(ledger, 1, cohort="third site", coverage="fail")
    assert "coverage" in promoting(ledger, 1)
    gated(ledger, 1, cohort="third site")
    assert promoting(ledger, 1) is None


def test_a_failure_gives_way_only_to_a_pass_on_as_many_cases(ledger):
    gated(ledger, 1)
    gated(ledger, 1, cohort="site", calibration="fail")
    gated(ledger, 1, cohort="site", sample="insufficient")
    gated(ledger, 1, cohort="site", judged=(60, 40))
    assert "calibration" in promoting(ledger, 1)
    gated(ledger, 1, cohort="site")
    assert promoting(ledger, 1) is None


def test_a_later_version_must_pass_what_failed_unless_it_learnt_from_that_cohort(ledger):
    gated(ledger, 1)
    gated(ledger, 1, cohort="site", discrimination="fail")
    gated(ledger, 2)
    assert "has not passed that there" in promoting(ledger, 2)
    gated(ledger, 2, cohort="site", discrimination="insufficient")
    assert "has not passed that there" in promoting(ledger, 2)
    gated(ledger, 3)
    gated(ledger, 3, cohort="site", judged=(25, 75), discrimination="insufficient")
    assert promoting(ledger, 3) is None


def test_rollbacks_walk_back_through_the_champions(ledger):
    for number in (1, 2, 3):
        gated(ledger, number, champion=number - 1 or None)
        promoting(ledger, number)
    with ledger.write("s") as tx:
        assert roll_back(tx, 3, TESTER, "why") == 2
        assert challenger(tx) is None
        with pytest.raises(InputError, match="no longer"):
            roll_back(tx, 3, TESTER, "again")
        assert [roll_back(tx, 2, TESTER, "why"), roll_back(tx, 1, TESTER, "why")] == [1, None]
    gated(ledger, 4)
    assert "paused" in promoting(ledger, 4, person=False)
    assert promoting(ledger, 4) is None


def test_a_database_that_is_down_is_a_clear_error(tmp_path):
    url = f"postgresql://user:secret@127.0.0.1:{free_ports(1)[0]}/ledger"
    (tmp_path / "settings.toml").write_text(f'ledger_url = "{url}"')
    with pytest.raises(ServiceError, match="ledger") as raised:
        Ledger(Home.open(tmp_path))
    assert "secret" not in str(raised.value)


def test_labels_become_distinct_metric_names_that_mlflow_takes():
    from mlflow.utils.validation import _validate_metric_name

    labels = [
        "t.<55.sensitivity:0.9",
        "t.≥55.x",
        "t.a/b",
        "t.a?b",
        "../x",
        "t.좋음",
        "t." + "x" * 300,
    ]
    names = metric_names(labels)
    assert len(set(names)) == len(labels)
    for name in names:
        _validate_metric_name(name)

"""Which score stands for a case, and which cases a selection lists."""

import csv
import io
import uuid
from datetime import date

import pytest

from tests.console.ledgers import add_night, bare_study, rejected, scored
from tests.infra.team import postgres
from thyroflow.flows.commands.worklist import Selection, cases_without_risk, worklist, worklist_csv
from thyroflow.flows.console.rendering import TEMPLATES
from thyroflow.registry.run_totals import run_totals
from thyroflow.registry.runs import RunKind
from thyroflow.registry.scores import Channel
from thyroflow.tasks.core.errors import ReasonCode


@pytest.fixture(scope="module")
def server():
    with postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def study(request, tmp_path, monkeypatch):
    if request.param == "postgresql":
        url = request.getfixturevalue("server").database(f"ledger_{uuid.uuid4().hex}")
        monkeypatch.setenv("THYROFLOW_LEDGER_URL", url)
    return bare_study(tmp_path)


def listed(study, search="", **selection):
    return [case.case_id for case in worklist(study, Selection(**selection), search).cases]


def test_selections(study):
    add_night(study, 0, [scored("Ab", 0.9), scored("ac", 0.2), rejected("b%")])
    add_night(study, 2, [scored("c", 0.5, "AZ-7"), scored("d", 0.1)])
    add_night(study, 2, [scored("unseen", 0.99)], Channel.SHADOW)
    assert listed(study) == ["d", "c", "b%", "ac", "Ab"]
    assert listed(study, order="risk") == listed(study, min_risk=0.1) == ["Ab", "c", "ac", "d"]
    assert listed(study, min_risk=0.5) == ["Ab", "c"]
    assert listed(study, status="positive") == ["c", "Ab"]
    assert listed(study, status="negative", order="risk") == ["ac", "d"]
    assert listed(study, status="no_risk", order="risk") == ["b%"]
    assert listed(study, night="2026-03-02", status="scored", order="risk") == ["Ab", "ac"]
    assert listed(study, night="2026-03-04", status="negative") == ["d"]
    between = worklist(study, Selection(night="2026-03-03"))
    assert between.cases == ()
    assert (between.earlier_night, between.later_night) == (date(2026, 3, 2), date(2026, 3, 4))
    assert listed(study, " A") == ["Ab", "ac", "c"]
    assert (listed(study, "b%"), listed(study, "%")) == (["b%"], [])
    with study.read() as tx:
        assert run_totals(tx)[RunKind.INBOX, True] == 3


def test_a_case_stays_listed_until_it_is_mended(study):
    add_night(study, 0, [scored("taken", 0.3, "first")])
    faults = [
        rejected("left", row=2),
        rejected("cell", row=3),
        rejected("patient", "typo", row=4),
        rejected("generated-1", "p5", row=5, unnamed=True),
        rejected("taken", "second", row=6, code=ReasonCode.REUSED_CASE_ID),
    ]
    add_night(study, 1, faults)
    assert cases_without_risk(study) == 5
    # Another nodule of the same patient, and the rightful owner's new score, mend nothing.
    add_night(study, 2, [scored("other", 0.1, "P-left", row=2), scored("taken", 0.4, "first")])
    assert cases_without_risk(study) == 5
    mended = [
        scored("cell", 0.1, row=3),
        scored("patient", 0.1, "right", row=4),
        scored("generated-2", 0.1, "p5", row=5),
        scored("free", 0.1, "second", row=6),
    ]
    add_night(study, 3, mended)
    (left,) = worklist(study, Selection(status="no_risk")).cases
    assert (left.case_id, left.place, left.reason) == ("left", "new.csv row 2", "age: no number.")
    add_night(study, 4, [rejected("cell", code=ReasonCode.VOIDED)])
    assert (listed(study, status="no_risk"), listed(study, status="voided")) == (["left"], ["cell"])


def test_a_what_if_never_displaces_a_delivered_risk(tmp_path):
    study = bare_study(tmp_path)
    add_night(study, 0, [scored("real", 0.8)])
    add_night(study, 1, [scored("real", 0.1), scored("asked", 0.1)], Channel.DIRECT)
    add_night(study, 2, [scored("asked", 0.2)], Channel.DIRECT)
    found = {c.case_id: (c.risk, c.by_hand) for c in worklist(study, Selection()).cases}
    assert found == {"real": (0.8, False), "asked": (0.2, True)}


def test_pages_and_the_download(tmp_path):
    study = bare_study(tmp_path)
    for night in range(25):
        add_night(study, night, [scored(f"={night}+{n}", 0.3) for n in range(3)])
    first, second = (worklist(study, Selection(page=page)) for page in (1, 2))
    assert (len(first.cases), first.more, len(second.cases), second.more) == (50, True, 25, False)
    rows = list(csv.DictReader(io.StringIO(worklist_csv(study, Selection()))))
    assert [row["case_id"] for row in rows] == [f"'{c.case_id}" for c in first.cases + second.cases]


@pytest.mark.parametrize(
    ("risk", "threshold", "shown"),
    [
        (0.62, 0.4, "62%"),
        (0.4149, 0.4141, "41.5%"),
        (0.004, 0.4, "0.4%"),
        (0.0001, 0.4, "<0.1%"),
        (0.9999, 0.4, ">99.9%"),
        (0.4, 0.4, "40%"),
    ],
)
def test_a_risk_is_never_rounded_to_its_threshold_or_to_certainty(risk, threshold, shown):
    assert TEMPLATES.filters["percent"](risk, threshold) == shown

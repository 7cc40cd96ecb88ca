"""The console's worklist with a million scores, beside the same study with a thousand.

Each night has 1,000 synthetic scores, of which 50 are rejections that the next night mends.
An argument gives another number of nights.
"""

import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from fastapi.testclient import TestClient

from benchmarks.measure import Ratio, cpu_seconds, print_ratios
from thyroflow.flows.commands.users import issue_token
from thyroflow.flows.console.app import create_app
from thyroflow.flows.context import StudyContext
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.registry.scores import Channel, ScoreRecord, add_scores
from thyroflow.registry.worklist import catch_up
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.scoring.score import Score, Status
from thyroflow.tasks.synthetic.study import write_study

NIGHT, REJECTED = 1000, 50
START = datetime(2023, 1, 1, 12, tzinfo=UTC)
SELECTIONS = {
    "newest first": "",
    "page 10": "?page=10",
    "one night, by risk": "?night=2023-01-01&order=risk",
    "one night's positive calls": "?night=2023-01-01&status=positive",
    "without a risk": "?status=no_risk",
    "rejected": "?status=rejected",
    "negative calls, by risk": "?status=negative&order=risk",
    "a risk of 90% or more": "?min_risk=0.9",
}


def study_with(folder: Path, nights: int) -> StudyContext:
    context = StudyContext.open(write_study(folder, "clinical"), folder / "home").register()
    rows = []
    for number, risk in enumerate(np.random.default_rng(0).random(NIGHT).tolist()):
        # The last cases of a night are rejected, and come again as the first of the next.
        name = f"{number % (NIGHT - REJECTED):03}"
        score = Score(name, name, Status.SCORED, "", risk, {"youden": 0.5})
        if number >= NIGHT - REJECTED:
            score = Score(name, name, Status.REJECTED, "column age: it is no number.")
        rows.append((Case(name, name, f"new.csv row {number + 2}", {}, {}, {}, {}, {}), score))
    table = ScoreRecord.__table__
    with context.write() as tx:
        template = add_run(tx, RunRecord(kind=RunKind.INBOX, started=START))
        add_scores(tx, template, 1, Channel.SHADOW, rows, lambda case: {})
        for night in range(nights):
            at = START + timedelta(night)
            run = add_run(tx, RunRecord(kind=RunKind.INBOX, started=at, at=at))
            own = sa.case((table.c.risk.is_(None), f"{night + 1:04}-"), else_=f"{night:04}-")
            columns = {column.name: column for column in table.c if column.name != "id"} | {
                "run": sa.literal(run.id),
                "channel": sa.literal("inbox"),
                "at": sa.literal(at, table.c.at.type),
                "case_id": "case-" + own + table.c.case_id,
                "patient_id": "patient-" + own + table.c.patient_id,
            }
            copy = sa.select(*columns.values()).where(table.c.run == template.id)
            tx.session.execute(sa.insert(table).from_select(list(columns), copy))
    start = time.process_time()
    catch_up(context.ledger, context.name)
    print(f"Indexing {NIGHT * nights:,} scores, once: {time.process_time() - start:.1f} CPU-s")
    return context


def milliseconds(context: StudyContext) -> dict[str, float]:
    token = issue_token("thyroflow", home=context.home.path).token
    client = TestClient(create_app(context.home), headers={"Authorization": f"Bearer {token}"})
    base = f"/api/studies/{context.name}"
    requests = {name: partial(client.get, f"{base}/cases{q}") for name, q in SELECTIONS.items()}
    for name, text in {"search for a patient": "patient-0000-123", "search for c": "c"}.items():
        requests[name] = partial(client.post, f"{base}/search", json={"search": text})
    assert all(request().json()["cases"] for request in requests.values())
    return {name: 1000 * cpu_seconds(request, 7) for name, request in requests.items()}


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1000
    with tempfile.TemporaryDirectory() as folder:
        studies = [study_with(Path(folder, str(nights)), nights) for nights in (1, most)]
        few, many = map(milliseconds, studies)
    print_ratios("1,000 scores", [Ratio(name, "ms", few[name], many[name], 0.5) for name in few])

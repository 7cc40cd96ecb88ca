"""A study's page, from its ledger."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.history import events
from thyroflow.infra.storage import atomic_write
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.live_performance import DiagnosedCases, validated_auc
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.runs import RunRecord, runs_with_cases
from thyroflow.tasks.evaluation.auc import auc_difference
from thyroflow.tasks.report import study_page as page

_RUNS_SHOWN = 2000


def write_page(
    context: StudyContext, zone: ZoneInfo, followed: Mapping[int, DiagnosedCases]
) -> None:
    with context.read() as tx:
        content = _page(context, tx, zone, followed)
    with atomic_write(context.page) as draft:
        draft.write_text(page.render_study_page(content), encoding="utf-8")


def _page(
    context: StudyContext,
    tx: StudyTransaction,
    zone: ZoneInfo,
    followed: Mapping[int, DiagnosedCases],
) -> page.StudyPage:
    history, ready = PromotionHistory.of(tx), challenger(tx)
    synthetic = "Every case is generated: none comes from a patient." if context.synthetic else ""
    return page.StudyPage(
        study=context.name,
        written=now().astimezone(zone),
        champion=history.champion,
        challenger=ready,
        nights=_nights(runs_with_cases(tx, _RUNS_SHOWN), zone),
        history=[
            page.Event(event.at.astimezone(zone), event.version, event.kind, event.detail)
            for event in events(tx, context.home)
        ],
        alerts=[
            page.OpenAlert(alert.kind, alert.since.astimezone(zone), alert.message)
            for alert in listed_alerts(context)
        ],
        followed=[
            page.Followed(
                number,
                validated_auc(tx, number),
                [at.astimezone(zone).date() for at in cases.scored_at],
                cases.outcome,
                cases.risk,
                cases.call,
                cases.patients,
            )
            for number, cases in followed.items()
        ],
        contest=_contest(followed.get(history.champion or 0), followed.get(ready or 0)),
        notes=list(filter(None, [synthetic, history.override_of(history.champion)])),
    )


def _nights(runs: Sequence[RunRecord], zone: ZoneInfo) -> list[page.Night]:
    days = defaultdict[date, list[RunRecord]](list)
    for run in runs:
        days[run.at.astimezone(zone).date()].append(run)
    return [
        page.Night(
            day,
            scored=sum(run.scored for run in rows),
            abstained=sum(run.abstained for run in rows),
            rejected=sum(run.rejected for run in rows),
            drifts=rows[0].drift,
            version=rows[0].version,
        )
        for day, rows in days.items()
    ]


def _contest(
    champion: DiagnosedCases | None, challenger: DiagnosedCases | None
) -> page.Contest | None:
    if champion is None or challenger is None:
        return None
    risks = dict(zip(champion.case_ids, champion.risk, strict=True))
    both = [row for row, case_id in enumerate(challenger.case_ids) if case_id in risks]
    if not both:
        return None
    other = np.array([risks[challenger.case_ids[row]] for row in both])
    gain = auc_difference(
        challenger.outcome[both], challenger.risk[both], other, challenger.patients[both]
    )
    return page.Contest(len(both), gain)

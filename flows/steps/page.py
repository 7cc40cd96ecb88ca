"""A study's page, from its ledger."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np

from thyroflow.flows.desk import Shelf
from thyroflow.flows.history import events
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.infra.storage import atomic_write
from thyroflow.registry.following import Track, validated_auc
from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.promotion import Reign, challenger
from thyroflow.registry.runs import runs_with_news
from thyroflow.registry.schema import now
from thyroflow.tasks.evaluation.auc import auc_difference
from thyroflow.tasks.evaluation.drift import Drift
from thyroflow.tasks.report import study_page as page

_RUNS_SHOWN = 2000


def write_page(shelf: Shelf, zone: ZoneInfo, followed: Mapping[int, Track]) -> None:
    with shelf.read() as book:
        content = _page(shelf, book, zone, followed)
    with atomic_write(shelf.page) as draft:
        draft.write_text(page.render_study_page(content), encoding="utf-8")


def _page(
    shelf: Shelf, book: Book, zone: ZoneInfo, followed: Mapping[int, Track]
) -> page.StudyPage:
    reign, rival = Reign.of(book), challenger(book)
    synthetic = "Every case is generated: none comes from a patient." if shelf.synthetic else ""
    return page.StudyPage(
        study=shelf.name,
        written=now().astimezone(zone),
        champion=reign.champion,
        challenger=rival,
        nights=_nights(runs_with_news(book, _RUNS_SHOWN), zone),
        history=[
            page.Event(event.at.astimezone(zone), event.version, event.kind, event.detail)
            for event in events(book, shelf.home)
        ],
        alerts=[
            page.OpenAlert(alert.kind, alert.since.astimezone(zone), alert.message)
            for alert in listed_alerts(book)
        ],
        followed=[
            page.Followed(
                number,
                validated_auc(book, number),
                [at.astimezone(zone).date() for at in track.scored_at],
                track.outcome,
                track.risk,
                track.call,
                track.patients,
            )
            for number, track in followed.items()
        ],
        contest=_contest(followed.get(reign.champion or 0), followed.get(rival or 0)),
        notes=list(filter(None, [synthetic, reign.override_of(reign.champion)])),
    )


def _nights(runs: Sequence[Row], zone: ZoneInfo) -> list[page.Night]:
    days = defaultdict[date, list[Row]](list)
    for run in runs:
        days[run.at.astimezone(zone).date()].append(run)
    return [
        page.Night(
            day,
            scored=sum(run.scored for run in rows),
            abstained=sum(run.abstained for run in rows),
            rejected=sum(run.rejected for run in rows),
            drifts=[Drift(**drift) for drift in rows[0].drift],
            version=rows[0].version,
        )
        for day, rows in days.items()
    ]


def _contest(champion: Track | None, rival: Track | None) -> page.Contest | None:
    if champion is None or rival is None:
        return None
    risks = dict(zip(champion.case_ids, champion.risk, strict=True))
    both = [row for row, case_id in enumerate(rival.case_ids) if case_id in risks]
    if not both:
        return None
    other = np.array([risks[rival.case_ids[row]] for row in both])
    gain = auc_difference(rival.outcome[both], rival.risk[both], other, rival.patients[both])
    return page.Contest(len(both), gain)

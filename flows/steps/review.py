"""After anything has happened to a study: its alerts, and its page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np

from thyroflow.flows.desk import Desk
from thyroflow.flows.history import events
from thyroflow.flows.steps.alerting import listed_alerts, send_alerts, update_alerts
from thyroflow.flows.timetable import zone_of
from thyroflow.infra.storage import whole_file
from thyroflow.registry.following import Track, tracks
from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.promotion import Reign, challenger
from thyroflow.registry.runs import runs_with_news
from thyroflow.registry.schema import now
from thyroflow.registry.versions import all_verdicts
from thyroflow.tasks.evaluation.auc import auc_difference
from thyroflow.tasks.evaluation.drift import Drift
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.live import Live, has_fallen, live_performance
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.report import study_page as page

_RUNS_SHOWN = 2000


def review(desk: Desk) -> dict[int, Live]:
    """Returns each version's live performance."""
    with desk.read() as book:
        followed, champion = tracks(book), Reign.of(book).champion
        validated = {number: _validated_auc(book, number) for number in followed}
    live = {n: live_performance(t.outcome, t.risk, t.call, t.patients) for n, t in followed.items()}
    fallen = None
    if champion is not None and champion in live:
        fallen = has_fallen(live[champion], validated[champion], desk.study.gate)
    with desk.write() as book:
        update_alerts(book, fallen)
    send_alerts(desk.home, desk.ledger, desk.name)
    with desk.read() as book:
        content = _page(desk, book, followed, validated)
    with whole_file(desk.page) as draft:
        draft.write_text(page.render_study_page(content), encoding="utf-8")
    return live


def _validated_auc(book: Book, version: int) -> Estimate:
    """From the first verdict that it passed, or else its first."""
    judgements = [verdict.judgement for verdict in all_verdicts(book, version)]
    return next((j for j in judgements if j.verdict is Verdict.PASS), judgements[0]).auc


def _page(
    desk: Desk, book: Book, followed: Mapping[int, Track], validated: Mapping[int, Estimate]
) -> page.StudyPage:
    zone, reign, rival = zone_of(desk.study), Reign.of(book), challenger(book)
    synthetic = "Every case is generated: none comes from a patient." if desk.synthetic else ""
    return page.StudyPage(
        study=desk.name,
        written=now().astimezone(zone),
        champion=reign.champion,
        challenger=rival,
        nights=_nights(runs_with_news(book, _RUNS_SHOWN), zone),
        history=[
            page.Event(event.at.astimezone(zone), event.version, event.kind, event.detail)
            for event in events(book, desk.home)
        ],
        alerts=[
            page.OpenAlert(alert.kind, alert.since.astimezone(zone), alert.message)
            for alert in listed_alerts(book)
        ],
        followed=[
            page.Followed(
                number,
                validated[number],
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

"""A study in use: its nights, and each version on the cases that have gained a diagnosis."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np

from thyroflow.flows.commands.worklist import zone_or_utc
from thyroflow.flows.context import StudyContext
from thyroflow.flows.results import Result
from thyroflow.registry.live_performance import DiagnosedCases, diagnosed_by_version, validated_auc
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.runs import RunKind, RunRecord, runs_with_cases
from thyroflow.tasks.evaluation.auc import auc_difference
from thyroflow.tasks.evaluation.live import Live, live_performance
from thyroflow.tasks.report.monitoring import Contest, Monitoring, monitoring_sections
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.report.timelines import Followed, Night

_RUNS_SHOWN = 2000


class Performance(Result):
    live: dict[int, Live]
    """By version, without the patients that it was trained on."""
    drift: tuple[str, ...]
    """What differs from the champion's training data, worst first."""


def performance(context: StudyContext) -> Performance:
    with context.read() as tx:
        cases, champion = diagnosed_by_version(tx), PromotionHistory.of(tx).champion
    last = [night for night in nights(context)[:1] if night.version == champion]
    return Performance(
        live={n: live_performance(c.outcome, c.risk, c.call, c.patients) for n, c in cases.items()},
        drift=tuple(drift.sentence for night in last for drift in night.drifts),
    )


def performance_sections(context: StudyContext) -> list[Section]:
    zone = zone_or_utc(context)
    with context.read() as tx:
        diagnosed = diagnosed_by_version(tx)
        champion, ready = PromotionHistory.of(tx).champion, challenger(tx)
        followed = [
            Followed(
                number,
                validated_auc(tx, number),
                [at.astimezone(zone).date() for at in cases.scored_at],
                cases.outcome,
                cases.risk,
                cases.call,
                cases.patients,
            )
            for number, cases in diagnosed.items()
        ]
    contest = _contest(diagnosed.get(champion or 0), diagnosed.get(ready or 0))
    return monitoring_sections(Monitoring(champion, ready, nights(context), followed, contest))


def nights(context: StudyContext) -> list[Night]:
    """Newest first. Tables that were scored by hand are no part of a night."""
    with context.read() as tx:
        runs = [run for run in runs_with_cases(tx, _RUNS_SHOWN) if run.kind is RunKind.INBOX]
    return _nights(runs, zone_or_utc(context))


def _nights(runs: Sequence[RunRecord], zone: ZoneInfo) -> list[Night]:
    days = defaultdict[date, list[RunRecord]](list)
    for run in runs:
        days[run.at.astimezone(zone).date()].append(run)
    return [
        Night(
            day,
            scored=sum(run.scored for run in rows),
            abstained=sum(run.abstained for run in rows),
            rejected=sum(run.rejected for run in rows),
            drifts=rows[0].drift,
            version=rows[0].version,
        )
        for day, rows in days.items()
    ]


def _contest(champion: DiagnosedCases | None, challenger: DiagnosedCases | None) -> Contest | None:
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
    return Contest(len(both), gain)

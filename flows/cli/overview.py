"""Status and history, in words."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from thyroflow.flows.cli.formatting import alerts, next_step

if TYPE_CHECKING:
    from thyroflow.flows.commands.history import History
    from thyroflow.flows.commands.status import HomeStatus, Interfaces, LastRun, StudyStatus


def status(result: HomeStatus | StudyStatus) -> list[str]:
    studies = getattr(result, "studies", [result])
    lines = [line for study in studies for line in _study(study)]
    lines += getattr(result, "unreadable", ())
    if not studies:
        return [*lines, "This home has no study to show.", next_step("demo")]
    if result.serving:
        return [*lines, *_interfaces(result.serving)]
    if not any(study.champion for study in studies):
        first = studies[0]
        return [*lines, next_step("history" if first.versions else "check", first.study_file)]
    files = [study.study_file for study in studies if study.champion and not study.retired]
    if not files:
        return lines
    return [*lines, "Nothing runs the schedules at present.", next_step("serve", *files)]


def serving(result: HomeStatus) -> list[str]:
    return [*status(result), "Serving. Stop with Ctrl-C."]


def history(result: History, study: Path) -> list[str]:
    if not result.versions:
        return [f"{result.study} has no version yet.", next_step("check", study)]
    lines = ["Versions"]
    for version in result.versions:
        role = f", {version.role}" if version.role else ""
        lines.append(f"  {version.version:>3}  {version.verdict}{role}, AUC {version.auc:.3f}")
        remarks = version.override, version.loosened, version.report
        lines += [f"       {each}" for each in remarks if each]
    lines.append("Events")
    for event in result.events:
        subject = f"version {event.version} " if event.version else ""
        reason = f": {event.reason}" if event.reason else ""
        table = f" ({event.cases})" if event.cases else ""
        lines.append(f"  {_when(event.at)}  {subject}{event.kind}: {event.detail}{table}{reason}")
        lines += [f"{'':20}{event.loosened}"] if event.loosened else []
    return [*lines, next_step("status", study)]


def _study(study: StudyStatus) -> Iterator[str]:
    yield f"{study.study} (retired)" if study.retired else study.study
    facts = {
        "champion": f"version {study.champion}" if study.champion else "none",
        "override": study.override,
        "limits": study.loosened,
        "challenger": study.challenger and f"version {study.challenger}",
        "auto_promote": study.auto_promote_paused and "paused until a person promotes",
        "last run": _run(study.last_run, _counts) if study.last_run else "none",
        "next run": not study.retired and _when(study.next_run),
        "last retraining": study.last_retraining and _run(study.last_retraining, _trained),
        "next retraining": study.next_retraining and _when(study.next_retraining),
        "overdue": study.overdue and "a scheduled run has not succeeded in time",
        "page": study.page,
    }
    yield from (f"  {label:<17}{fact}" for label, fact in facts.items() if fact)
    broken = study.last_run.broken_tables if study.last_run else ()
    yield from (f"  Not read: {table}" for table in broken)
    yield from (f"  {line}" for line in (*study.notes, *alerts(study.alerts)))


def _run(run: LastRun, done: Callable[[LastRun], str]) -> str:
    return f"{_when(run.at)}: {f'failed. {run.error}' if run.error else done(run)}"


def _counts(run: LastRun) -> str:
    return f"{run.scored:,} scored, {run.abstained:,} abstained, {run.rejected:,} rejected"


def _trained(run: LastRun) -> str:
    return f"made version {run.version}" if run.version else "nothing had changed"


def _interfaces(served: Interfaces) -> list[str]:
    file = shlex.quote(str(served.password_file))
    user, password = (served.username, f"$(cat {file})") if served.own_mlflow else ("...", "...")
    return [
        f"Console      {served.pages}",
        f"Prefect      {served.prefect}",
        f"MLflow       {served.mlflow}",
        f"Sign in as {served.username}, with the password in {file}. Prefect has one field, which "
        f"takes {served.username}:PASSWORD. A team's own servers have their own accounts.",
        "To load a model with MLflow:",
        f"  export MLFLOW_TRACKING_URI={served.mlflow} MLFLOW_TRACKING_USERNAME={user} "
        f"MLFLOW_TRACKING_PASSWORD={password}",
    ]


def _when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"

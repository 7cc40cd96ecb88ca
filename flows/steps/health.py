"""Whether a study's nights are going as they should. It changes nothing."""

from thyroflow.flows.context import StudyContext, load_study
from thyroflow.flows.orchestration.attempts import attempts
from thyroflow.flows.orchestration.schedule import crons, is_overdue
from thyroflow.flows.steps.alerting import STOPPAGES
from thyroflow.registry.alerts import open_alerts
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.tasks.core.errors import InputError


def problems(context: StudyContext) -> list[str]:
    """A sentence for each thing that keeps cases from being scored, or people from being told."""
    if context.name not in context.ledger.studies():
        return [f"The home {context.home.path} has no study {context.name}. Check THYROFLOW_HOME."]
    if context.retired:
        return []
    try:
        study = context.study
    except InputError as error:
        stranded = _has_champion(context, context.name) and not _taken_over(context)
        return [f"{context.name}: {error}"] if stranded else []
    with context.read() as tx:
        alerts = open_alerts(tx)
        found = [alert.message for alert in alerts if alert.kind in STOPPAGES]
        if any(is_overdue(tx, study, kind) for kind in crons(study)):
            found.append("A scheduled run has not succeeded in time.")
    if not all(run.alive for run in attempts(context.home, context.name)):
        found.append("A run was killed.")
    if context.home.settings.alert_urls and not all(alert.sent for alert in alerts):
        found.append("An alert has reached no receiver. Run thyroflow alerts --test.")
    return [f"{context.name}: {problem}" for problem in found]


def _has_champion(context: StudyContext, name: str) -> bool:
    with context.ledger.read(name) as tx:
        return PromotionHistory.of(tx).champion is not None


def _taken_over(context: StudyContext) -> bool:
    """Whether the study was renamed, and scores its inbox under the new name."""
    try:
        return _has_champion(context, load_study(context.ledger.studies()[context.name]).name)
    except InputError:
        return False

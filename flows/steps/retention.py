"""Removing the home's copies of old reports that no decision rests on."""

import shutil
from datetime import timedelta

from thyroflow.flows.context import StudyContext
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.versions import all_verdicts
from thyroflow.tasks.evaluation.verdict import Verdict


def remove_old_reports(context: StudyContext) -> None:
    """MLflow keeps a copy of each, and the ledger its verdict.

    A report stays if its version has been or may soon be the champion, and so does a failure on
    another cohort, which stands against later versions.
    """
    oldest = now() - timedelta(days=context.home.settings.keep_days)
    with context.read() as tx:
        verdicts = all_verdicts(tx)
        newest = max((verdict.version for verdict in verdicts), default=None)
        decided = (decision.version for decision in PromotionHistory.of(tx).decisions)
        kept = {challenger(tx), newest, *decided}
    for verdict in verdicts:
        stands = not verdict.on_holdout and verdict.result.verdict is Verdict.FAIL
        if verdict.at < oldest and verdict.version not in kept and not stands:
            shutil.rmtree((context.home.reports / verdict.report).parent, ignore_errors=True)

"""Whether a version has passed the gate with automatic outlines."""

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.versions import all_verdicts, current_verdicts
from thyroflow.tasks.evaluation.verdict import Verdict


def gives_automatic(tx: StudyTransaction, version: int) -> bool | None:
    """One pass is enough, unless they fail on any cohort. None for a version with no outliner."""
    cohorts = {verdict.cohort for verdict in current_verdicts(tx, version)}
    judged = [(v.cohort, v.result.automatic) for v in all_verdicts(tx, version)]
    if not any(result for _, result in judged):
        return None
    # Less evidence, as when a cohort's files are gone, undoes neither a pass nor a failure.
    last = {
        cohort: result.verdict
        for cohort, result in judged
        if result and cohort in cohorts and result.verdict is not Verdict.INSUFFICIENT
    }
    return set(last.values()) == {Verdict.PASS}

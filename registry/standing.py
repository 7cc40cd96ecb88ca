"""The evidence against a model, which outlasts its version's number."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.meanings import Meaning
from thyroflow.registry.versions import (
    CohortSetAside,
    VerdictRecord,
    VersionRecord,
    all_verdicts,
    all_versions,
    current_verdicts,
    find_version,
    overall,
    standing_verdicts,
)
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import listed, quoted
from thyroflow.tasks.evaluation.verdict import Verdict

_OF_THE_RUN = {"independence", "replay", "champion"}
"""Checks whose failure says nothing of the same model in another version."""
_SHORTEST_DIGEST = 8


@dataclass(frozen=True)
class FailedCohort:
    """A cohort, other than the hold-out, on which some version's failure stands."""

    failure: VerdictRecord
    latest: VerdictRecord
    """The last verdict on it, whose rows are the most recently mended."""


def failed_cohorts(tx: StudyTransaction, meaning: Meaning | None = None) -> list[FailedCohort]:
    """With `meaning`, those whose outcomes are what it predicts."""
    latest = {verdict.cohort: verdict for verdict in all_verdicts(tx)}
    failures: dict[str, VerdictRecord] = {}
    for verdict in standing_verdicts(tx):
        if verdict.on_holdout or not verdict.failed or verdict.cohort in failures:
            continue
        if not meaning or meaning.same_diagnoses(Meaning.of_version(tx, verdict.version)):
            failures[verdict.cohort] = verdict
    return [FailedCohort(failure, latest[cohort]) for cohort, failure in failures.items()]


def cohorts_to_meet(tx: StudyTransaction, version: int) -> list[FailedCohort]:
    return failed_cohorts(tx) and failed_cohorts(tx, Meaning.of_version(tx, version))


def set_aside(tx: StudyTransaction, name: str, actor: Actor, reason: str) -> VerdictRecord:
    """`name` is a failed cohort's file name, or the start of its digest. Returns the failure."""
    failures = [each.failure for each in failed_cohorts(tx)]
    named = [
        failure
        for failure in failures
        if name == failure.table_name
        or (len(name) >= _SHORTEST_DIGEST and failure.cohort.startswith(name))
    ]
    if not failures:
        raise InputError(f"No version of {tx.study} has a failed validation to set aside.")
    if len(named) != 1:
        known = listed(f"{each.cohort[:8]} ({each.table_name})" for each in named or failures)
        raise InputError(f"{quoted(name)} is not one failed cohort. Give its code: {known}.")
    last = all_verdicts(tx)[-1].id
    tx.add(
        CohortSetAside(cohort=named[0].cohort, last_verdict=last, reason=reason, user=actor.name)
    )
    return named[0]


def same_model(tx: StudyTransaction, number: int) -> set[int]:
    """The other versions that were fitted to the same cases in the same way, seed aside."""
    version = find_version(tx, number)
    return {
        other.number
        for other in all_versions(tx)
        if other.number != number and not _recipes(version).isdisjoint(_recipes(other))
    }


def note_same_risks(tx: StudyTransaction, number: int, withdrawn: int) -> None:
    tx.update(VersionRecord, VersionRecord.number == number, same_as=withdrawn)


def objections(tx: StudyTransaction, number: int, withdrawn: Collection[int]) -> Iterator[str]:
    """Each reason why only an override can make a version the champion."""
    verdicts, twins = current_verdicts(tx, number), same_model(tx, number)
    if number in withdrawn:
        yield f"Version {number} was withdrawn for good."
    for twin in sorted(set(withdrawn) & {*twins, find_version(tx, number).same_as or 0}):
        yield f"Version {number} is the same model as version {twin}, which was withdrawn for good."
    if overall(verdicts) is not Verdict.PASS:
        judged = [verdict for verdict in verdicts if verdict.result.cases] or verdicts
        names = ", ".join(dict.fromkeys(name for v in judged for name in v.result.unmet))
        yield f"Version {number} did not pass the gate: {names}." + _way_out(*verdicts)
    own = {verdict.cohort: verdict for verdict in verdicts}
    for verdict in standing_verdicts(tx):
        # Other limits ask another question. With the same ones, only luck has changed.
        limits = own.get(verdict.cohort, verdict).limits
        lasting = [name for name in verdict.failed if name not in _OF_THE_RUN]
        if verdict.version in twins and lasting and verdict.has_limits(limits):
            yield (
                f"Version {number} is the same model as version {verdict.version}, which failed "
                f"{listed(lasting)} on {verdict.where}.{_way_out(verdict)}"
            )
    for failure in (each.failure for each in cohorts_to_meet(tx, number)):
        if not _answers(own.get(failure.cohort), failure):
            yield (
                f"Version {failure.version} failed {listed(failure.failed)} on {failure.where}, "
                f"and version {number} has not passed that there.{_way_out(failure)}"
            )


def _way_out(*verdicts: VerdictRecord) -> str:
    codes = [each.cohort[:8] for each in verdicts if each.failed and not each.on_holdout]
    return f" If cohort {listed(codes)} is itself at fault, see thyroflow set-aside." * bool(codes)


def _answers(verdict: VerdictRecord | None, failure: VerdictRecord) -> bool:
    """A cohort that has since been added to the training data has too few cases left to ask."""
    if verdict is None:
        return False
    absorbed = verdict.result.left_out - failure.result.left_out > verdict.result.cases
    return absorbed or set(failure.failed).isdisjoint(verdict.result.unmet)


def _recipes(version: VersionRecord) -> set[tuple[str, int]]:
    digests = filter(None, [version.recipe, version.fingerprint])
    return {(digest, version.extractor_revision) for digest in digests}

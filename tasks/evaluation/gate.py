"""The gate: eight checks on a version's evidence, of which the worst is the verdict.

Each is written as its condition to pass, so that NaN never does.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thyroflow.tasks.core.learner import TOLERANCE
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval, patients_by_outcome
from thyroflow.tasks.evaluation.calibration import calibration
from thyroflow.tasks.evaluation.clusters import mean_interval, share_interval
from thyroflow.tasks.evaluation.estimate import Estimate, shown
from thyroflow.tasks.evaluation.evidence import ChampionRisks, Evidence
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.evaluation.sample_size import patients_to_show
from thyroflow.tasks.evaluation.verdict import (
    Abstentions,
    Check,
    GateResult,
    Verdict,
    only_miscalibrated,
    worst,
)

_MORE_PATIENTS = "Add patients and train again, or run validate on a larger cohort."


def judge(evidence: Evidence, limits: Limits) -> GateResult:
    auc = auc_interval(*evidence.of(evidence.served))
    checks: tuple[Check, ...] = (
        _independence(evidence),
        _replay(evidence),
        _sample(evidence, limits),
        _coverage(evidence, limits),
        _discrimination(evidence, auc, limits),
        _calibration(evidence, limits),
        _strata(evidence, limits),
        _champion(evidence, limits),
    )
    if evidence.external and only_miscalibrated(checks):
        remedy = (
            "Run thyroflow recalibrate STUDY --cases TABLE, which fits the risks to these patients."
        )
        checks = tuple(
            replace(c, remedy=f"{c.remedy.partition('. ')[0]}. {remedy}") if c.remedy else c
            for c in checks
        )
    return GateResult(
        verdict=worst(checks),
        checks=checks,
        auc=auc,
        cases=len(evidence.cases) + evidence.rejected,
        left_out=evidence.left_out,
        abstentions=_abstentions(evidence),
    )


def risk_checks(evidence: Evidence, auc: Estimate, limits: Limits) -> tuple[Check, ...]:
    """Those that any other way of scoring the same cases must pass too."""
    return (
        _sample(evidence, limits),
        _discrimination(evidence, auc, limits),
        _calibration(evidence, limits),
        _strata(evidence, limits),
    )


def _abstentions(evidence: Evidence) -> Abstentions | None:
    """They decide nothing, and tell a new site whether the model would have worked there."""
    abstained, outcome = evidence.abstained, evidence.cases.outcome
    if not abstained.any():
        return None
    eligible = abstained | evidence.served
    positive, negative = (int((abstained & kind).sum()) for kind in (outcome, ~outcome))
    positives, negatives = (int((eligible & kind).sum()) for kind in (outcome, ~outcome))
    detail = (
        f"The model abstains on {positive:,} of {positives:,} positive and {negative:,} of "
        f"{negatives:,} negative cases."
    )
    found, risk, patients = evidence.of(abstained & ~np.isnan(evidence.risk))
    auc = auc_interval(found, risk, patients)
    mean, prevalence = (float(x.mean()) if len(x) else math.nan for x in (risk, found))
    if not math.isnan(auc.low):
        detail += (
            f" On the {len(risk):,} for which it withholds a risk, the AUC would be {auc:.2f}, "
            f"and the mean risk {mean:.0%} where {prevalence:.0%} are positive."
        )
    return Abstentions(
        positive=positive,
        negative=negative,
        positive_share=positive / positives if positives else math.nan,
        negative_share=negative / negatives if negatives else math.nan,
        with_risk=len(risk),
        auc=auc,
        mean_risk=mean,
        prevalence=prevalence,
        detail=detail,
    )


def _independence(evidence: Evidence) -> Check:
    name = "independence"
    if evidence.cross_validated:
        return _moot(name, "Each patient was judged by a model that was fitted without them.")
    if evidence.overlapping == 0 and evidence.external:
        ties = "a picture or a row" if evidence.separate_ids else "an ID, a picture or a row"
        left_out = f"{evidence.left_out:,} were"
        return _moot(
            name, f"Cases that {ties} links to a training patient are left out; {left_out}."
        )
    if evidence.overlapping == 0:
        return Check(name, Verdict.PASS, "No evaluated patient or image was trained on.")
    detail = f"{evidence.overlapping} of the evaluated patients were trained on."
    return Check(name, Verdict.FAIL, detail, "Validate on patients whom the model never saw.")


def _replay(evidence: Evidence) -> Check:
    name, error = "replay", evidence.replay_error
    if error <= TOLERANCE and evidence.stored:
        return _moot(name, "A stored version that does not reproduce its risks is not loaded.")
    if error <= TOLERANCE:
        return Check(name, Verdict.PASS, "Loaded from MLflow, the version reproduces its risks.")
    detail = (
        f"Loaded from MLflow, the version gives risks that differ by up to {error:.2g}."
        if math.isfinite(error)
        else "The version could not be loaded from MLflow and give its risks again."
    )
    return Check(name, Verdict.FAIL, detail, "Check MLflow's storage, then train again.")


def _sample(evidence: Evidence, limits: Limits) -> Check:
    name = "sample"
    positives, negatives = _served_patients(evidence)
    detail = (
        f"{positives} positive and {negatives} negative patients were judged; "
        f"{limits.min_patients} of each are needed."
    )
    if both := positives + negatives - len(set(evidence.cases.patients[evidence.served])):
        detail += f" Those with cases of both outcomes ({both}) count for each."
    if min(positives, negatives) >= limits.min_patients:
        return Check(name, Verdict.PASS, detail)
    remedy = _MORE_PATIENTS
    if not evidence.served.all():
        remedy += " Cases on which the model abstains do not count."
    return Check(name, Verdict.INSUFFICIENT, detail, remedy)


def _coverage(evidence: Evidence, limits: Limits) -> Check:
    """Ineligible cases and unserved strata are the stated scope, so they count for nothing."""
    name, unforeseen = "coverage", evidence.unforeseen
    meant = evidence.served | unforeseen
    total, abstained = int(meant.sum()) + evidence.rejected, int(unforeseen.sum())
    if not total:
        return Check(name, Verdict.INSUFFICIENT, "There is no case to judge.", _MORE_PATIENTS)
    lost = share_interval(
        np.append(unforeseen[meant], np.ones(evidence.rejected, bool)),
        np.append(evidence.cases.patients[meant], -1 - np.arange(evidence.rejected)),
    )
    detail = (
        f"{evidence.rejected} of {total} cases were rejected, and the model abstains on "
        f"{abstained}: together {lost:.1%}. Neither the rejected share nor that interval's "
        f"lower bound may be over {100 * limits.max_rejected:g}%."
    )
    if outside := int((~meant).sum()):
        detail += f" Another {outside} are not eligible, or in a stratum that it does not serve."
    if not evidence.rejected / total <= limits.max_rejected:
        remedy = "Run check to list the reasons, and mend those cases."
        return Check(name, Verdict.FAIL, detail, remedy)
    # Any model abstains on a few, and in a small cohort chance can double them.
    if lost.low <= limits.max_rejected:
        return Check(name, Verdict.PASS, detail)
    remedy = (
        "Many cases are unlike the training cases. Check their units, or train on more like them."
    )
    return Check(name, Verdict.FAIL, detail, remedy)


def _discrimination(evidence: Evidence, auc: Estimate, limits: Limits) -> Check:
    name = "discrimination"
    if min(_served_patients(evidence)) < 2:
        return _unmeasurable(name)
    detail = f"The AUC is {auc:.3f}; its lower bound must be at least {limits.min_auc:.2f}."
    if auc.low >= limits.min_auc:
        return Check(name, Verdict.PASS, detail)
    if auc.value >= limits.min_auc:
        patients = len(set(evidence.cases.patients[evidence.served]))
        remedy = _MORE_PATIENTS
        if needed := patients_to_show(auc, patients, limits.min_auc):
            remedy += f" At this AUC it takes about {needed:,} validation patients, not {patients}."
        return Check(name, Verdict.INSUFFICIENT, detail, remedy)
    remedy = (
        "The model hardly tells the outcomes apart. Check the outcome column and positive "
        "under [cohort], then look for stronger predictors."
    )
    return Check(name, Verdict.FAIL, detail, remedy)


def _calibration(evidence: Evidence, limits: Limits) -> Check:
    name = "calibration"
    if min(_served_patients(evidence)) < 2:
        return _unmeasurable(name)
    found = calibration(*evidence.of(evidence.served))
    detail = (
        f"The Brier score is {shown(found.brier, '.3f')} and must be under "
        f"{shown(found.brier_guess, '.3f')}, that of guessing the prevalence. The intercept is "
        f"{found.intercept:.2f} and the slope {found.slope:.2f}; their intervals must reach into "
        f"±{limits.max_intercept:g} and {limits.min_slope:g}–{limits.max_slope:g}."
    )
    conditions = {
        "no closer to the outcomes than the prevalence is": found.brier < found.brier_guess,
        "too low on average": found.intercept.low <= limits.max_intercept,
        "too high on average": found.intercept.high >= -limits.max_intercept,
        "too extreme": found.slope.high >= limits.min_slope,
        "too cautious": found.slope.low <= limits.max_slope,
    }
    if all(conditions.values()):
        return Check(name, Verdict.PASS, detail)
    faults = [fault for fault, met in conditions.items() if not met]
    if math.isnan(found.slope.low):
        faults = ["all the same, or missing"]
    remedy = (
        f"The risks are {', and '.join(faults)}. Train on more patients like those who are "
        "judged, or with fewer predictors."
    )
    return Check(name, Verdict.FAIL, detail, remedy)


def _strata(evidence: Evidence, limits: Limits) -> Check:
    name, least = "strata", limits.min_stratum_auc
    aucs = {
        stratum: auc_interval(*evidence.of(rows & evidence.served))
        for stratum, rows in evidence.strata().items()
        if (rows & evidence.served).any()
    }
    if not aucs:
        undivided = evidence.cases.data.strata is None
        detail = "The cohort has no strata." if undivided else "The model serves no stratum here."
        return _moot(name, detail)
    # A stratum of one outcome has no interval, so it is no evidence against the model.
    each = "; ".join(
        f'"{stratum}" {auc:.2f}{"" if auc.low > 0.5 else ", unproven"}'
        for stratum, auc in aucs.items()
    )
    detail = f"No served stratum's AUC interval may lie wholly under {least:.2f}: {each}."
    if failed := [f'"{stratum}"' for stratum, auc in aucs.items() if auc.high < least]:
        remedy = (
            f"Leave {', '.join(failed)} out under [cohort.eligible], or set per_stratum = true "
            "under [model]."
        )
        return Check(name, Verdict.FAIL, detail, remedy)
    return Check(name, Verdict.PASS, detail)


def _champion(evidence: Evidence, limits: Limits) -> Check:
    name, rival = "champion", evidence.champion
    if rival is None:
        return _moot(name, "There is no other champion to compare with.")
    if rival.differs:
        detail = (
            f"This version cannot be compared with the champion, version {rival.version}: "
            f"{rival.differs}."
        )
        remedy = (
            "If that is a slip, undo it. If not, tell those who send cases and read risks, and "
            "promote with --override; or give the study a new name."
        )
        return Check(name, Verdict.INSUFFICIENT, detail, remedy)
    rows = evidence.shared_with(rival.risk)
    outcome, risk, patients = evidence.of(rows)
    change = auc_difference(outcome, risk, rival.risk[rows], patients)
    if math.isnan(change.low):
        detail = (
            f"This version and the champion, version {rival.version}, can both score "
            f"{rows.sum()} of the {len(rows)} cases: too few to compare them."
        )
        remedy = "Validate on a table that has the champion's columns too, or use --override."
        return Check(name, Verdict.INSUFFICIENT, detail, remedy)
    detail = (
        f"On {rows.sum()} cases the AUC differs from that of the champion, version "
        f"{rival.version}, by {change:.3f}. It must be at least {shown(limits.min_auc_change, 'g')}"
        f", with a lower bound above {shown(limits.min_auc_change_low, 'g')}."
    )
    if losses := " ".join(_losses(evidence, rival, limits)):
        return Check(name, Verdict.FAIL, f"{detail} {losses}", "The champion is better. Keep it.")
    if change.value >= limits.min_auc_change and change.low > limits.min_auc_change_low:
        return Check(name, Verdict.PASS, detail)
    if change.high < 0:
        return Check(name, Verdict.FAIL, detail, "The champion is better. Keep it.")
    remedy = "Keep the champion, or run validate on a larger cohort to tell the two apart."
    return Check(name, Verdict.INSUFFICIENT, detail, remedy)


def _losses(evidence: Evidence, rival: ChampionRisks, limits: Limits) -> Iterator[str]:
    """Besides the AUC. A loss is clear if it is over its limit, and its interval is above 0."""
    if rival.served is not None:
        own = np.append(evidence.served, np.zeros(evidence.rejected, bool))
        patients = np.append(evidence.cases.patients, -1 - np.arange(evidence.rejected))
        lost = mean_interval(rival.served.astype(float) - own, patients)
        if lost.value > limits.max_served_loss and lost.low > 0:
            yield f"It serves {own.sum():,} of the cases, and the champion {rival.served.sum():,}."
    rows = evidence.shared_with(rival.risk) & evidence.served
    if rows.any():
        outcome, risk, patients = evidence.of(rows)
        rise = mean_interval((risk - outcome) ** 2 - (rival.risk[rows] - outcome) ** 2, patients)
        if rise.value > limits.max_brier_rise and rise.low > 0:
            yield f"Its Brier score is worse than the champion's by {rise:.3f}."


def _moot(name: str, detail: str) -> Check:
    return Check(name, Verdict.PASS, detail, applies=False)


def _served_patients(evidence: Evidence) -> tuple[int, int]:
    outcome, _, patients = evidence.of(evidence.served)
    return patients_by_outcome(outcome, patients)


def _unmeasurable(name: str) -> Check:
    detail = "It cannot be measured without two patients of each outcome."
    return Check(name, Verdict.INSUFFICIENT, detail, _MORE_PATIENTS)

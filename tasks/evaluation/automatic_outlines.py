"""The gate's second way: the same cases given only their pictures.

Its verdict says whether the version gives automatic outlines, and has no say in its promotion.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.outline import Outline, overlap
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.gate import risk_checks
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.evaluation.verdict import AutomaticResult, Check, Verdict, worst

HIT = 0.5
"""The overlap of two boxes from which they are round the same nodule."""
MIN_HITS = 0.85
MIN_SERVED = 0.5
MAX_AUC_LOSS = 0.03
_MORE_OUTLINES = "Train on more outlined patients, or for more epochs under [outline]."
_OWN_PATIENTS = Check(
    "independence",
    Verdict.INSUFFICIENT,
    "With no hold-out, the outliner has learnt from all the patients who are judged.",
    "Run validate on other patients, or hold some out.",
)
UNJUDGED = AutomaticResult(Verdict.INSUFFICIENT, (_OWN_PATIENTS,))


@dataclass(frozen=True)
class OutlineEvidence:
    """Everything is row for row with the cases of `drawn`."""

    drawn: Evidence
    automatic: Evidence
    theirs: Sequence[Outline | None]
    """The drawn outlines. None for a case that came without one."""
    ours: Sequence[Outline | None]
    """The likeliest automatic ones, also where they are in doubt."""
    codes: Sequence[ReasonCode | None]
    """Why a picture alone got no risk."""
    present: Bools
    """Whether the picture is still there to be outlined."""
    loosened: Mapping[float, Floats] = field(default_factory=dict)
    """The risks with each drawn outline made larger by that share; NaN where it was not tried."""

    @property
    def overlaps(self) -> Floats:
        """0 where no nodule was found, and NaN where there is nothing to compare."""
        pairs = zip(self.theirs, self.ours, strict=True)
        found = [(overlap(a.box, b.box) if b else 0) if a else np.nan for a, b in pairs]
        return np.where(self.present, found, np.nan)


def judge_automatic(evidence: OutlineEvidence, limits: Limits) -> AutomaticResult:
    own = evidence.automatic
    auc = auc_interval(*own.of(own.served))
    checks = (*risk_checks(own, auc, limits), _served(evidence), _hits(evidence), _loss(evidence))
    return AutomaticResult(worst(checks), checks)


def _served(evidence: OutlineEvidence) -> Check:
    """Abstaining is safe, so this only stops an outliner that would spare nobody any drawing."""
    name, meant = "coverage", evidence.drawn.served & evidence.present
    served = int((evidence.automatic.served & meant).sum())
    detail = (
        f"Of {meant.sum():,} cases that get a risk as they are, {served:,} get one from the "
        f"picture alone; {MIN_SERVED:.0%} must."
    )
    if served >= MIN_SERVED * meant.sum():
        return Check(name, Verdict.PASS, detail)
    return Check(name, Verdict.FAIL, detail, _MORE_OUTLINES)


def _hits(evidence: OutlineEvidence) -> Check:
    name, overlaps = "overlap", evidence.overlaps[evidence.automatic.served]
    overlaps = overlaps[~np.isnan(overlaps)]
    if not len(overlaps):
        detail = "No case that gets a risk from its picture alone has a drawn outline."
        return Check(name, Verdict.INSUFFICIENT, detail, "Validate on cases with boxes or masks.")
    hits = int((overlaps >= HIT).sum())
    detail = (
        f"{hits:,} of the {len(overlaps):,} automatic outlines that get a risk overlap the drawn "
        f"box by half or more; {MIN_HITS:.0%} must."
    )
    if hits >= MIN_HITS * len(overlaps):
        return Check(name, Verdict.PASS, detail)
    return Check(name, Verdict.FAIL, detail, _MORE_OUTLINES)


def _loss(evidence: OutlineEvidence) -> Check:
    name, own, drawn = "drawn", evidence.automatic, evidence.drawn
    rows = own.served & own.shared_with(drawn.risk)
    outcome, risk, patients = own.of(rows)
    change = auc_difference(outcome, risk, drawn.risk[rows], patients)
    detail = (
        f"On {rows.sum():,} cases the AUC differs from that with drawn outlines by {change:.3f}. "
        f"It may be lower by {MAX_AUC_LOSS:g} at most."
    )
    if change.value >= -MAX_AUC_LOSS:
        return Check(name, Verdict.PASS, detail)
    if change.high < 0:
        return Check(name, Verdict.FAIL, detail, _MORE_OUTLINES)
    return Check(name, Verdict.INSUFFICIENT, detail, "Run validate on a larger cohort.")

"""Why a stored score is what it is: its pictures, and the model's reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.scoring import LoadedVersion, load_version
from thyroflow.registry.scores import ScoreRecord, stored_values
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.extractor import Features, Overlay
from thyroflow.tasks.report.model_sections import explanation_sections
from thyroflow.tasks.report.sections import Section, Text

_POOLED = "The risk is the mean over the views of this nodule. This view alone has {:.3f}."


@dataclass(frozen=True)
class Explanation:
    sections: Sequence[Section] = ()
    """Without the risk, the threshold and the version, which the ledger has."""
    overlays: Sequence[Overlay] = ()


def explain_score(run: RunContext, row: ScoreRecord) -> Explanation:
    """With the version that gave the score. A case that was not looked at has nothing to show."""
    if not (row.score.measured or row.reason_code is ReasonCode.NO_NODULE):
        return Explanation()
    version = load_version(run, row.version)
    # Features from an outline that is in doubt are no reasons for anything.
    sections = _reasons(run, version, row) if row.score.measured and not _in_doubt(row) else []
    if row.risk and row.raw_risk and not math.isclose(row.risk, row.raw_risk):
        views = Section(title="Several views", blocks=(Text(text=_POOLED.format(row.raw_risk)),))
        sections.insert(0, views)
    (case,) = version.extraction.identify([version.recall(row.record, row.origin)])
    if not (case.located and case.digests == row.record.digests):
        return Explanation(sections)
    if row.score.measured:
        (case,) = version.extraction.extract([case])
    return Explanation(sections, version.extraction.draw([case])[0])


def _in_doubt(row: ScoreRecord) -> bool:
    return row.outline is not None and row.outline.doubt is not None


@stage("explain")
def _reasons(run: RunContext, version: LoadedVersion, row: ScoreRecord) -> list[Section]:
    scorer, case = version.scorer, version.recall(row.record, row.origin)
    if scorer.model.heavy:
        (case,) = version.extraction.extract([case])
    else:
        # The ledger has the very values that were scored, whatever became of the files.
        with run.read() as tx:
            values = {k: v for k, v in stored_values(tx, row).items() if isinstance(v, int | float)}
        case = replace(case, features=Features(values), problem=None)
    if case.problem:
        return [Section(title="Why", blocks=(Text(text=case.problem),))]
    data = scorer.dataset([case])
    return explanation_sections(scorer.model, scorer.manifest.profile, data, row.risk)

"""Settings that are each valid and cannot hold together."""

from collections.abc import Iterator

from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.learner import Learner
from thyroflow.tasks.core.text import header_key, listed, quoted
from thyroflow.tasks.dicom.needs import ImageNeeds
from thyroflow.tasks.evaluation.options import ThresholdSpec
from thyroflow.tasks.study.cohort_spec import CohortSpec
from thyroflow.tasks.study.holdout_spec import HoldoutSpec
from thyroflow.tasks.study.pacs_spec import PacsSpec
from thyroflow.tasks.study.report_spec import ReportSpec
from thyroflow.tasks.study.schedule_spec import Schedule
from thyroflow.tasks.tables.columns import ALL_IDS
from thyroflow.tasks.tables.options import Range


def cohort_conflicts(cohort: CohortSpec) -> Iterator[str]:
    uses = {
        "covariates": cohort.covariates,
        "ratios": [name for key, parts in cohort.ratios.items() for name in (key, *parts)],
        "strata": [cohort.strata.column] if cohort.strata else [],
        "eligible": list(cohort.eligible),
    }
    for key, names in uses.items():
        for name in names:
            if role := _role(cohort, name):
                yield f"[cohort] {key}: {name} is {role}, which a model must not depend on."
    labelled = [name for name, rule in cohort.eligible.items() if not isinstance(rule, Range)]
    labelled += [cohort.strata.column] if cohort.strata and not cohort.strata.cuts else []
    for name in cohort.ratios:
        if name in (*labelled, *cohort.categorical, *cohort.ordinal):
            yield f"[cohort] ratios: {name} is a number. Divide it with min, max or cuts."


def holdout_conflicts(cohort: CohortSpec, holdout: HoldoutSpec) -> Iterator[str]:
    if holdout.column and (role := _role(cohort, holdout.column)):
        yield f"[holdout] column: {holdout.column} is {role}. Add a column that marks the patients."
    if holdout.date_column and holdout.date_column in cohort.covariates:
        yield f"[cohort] covariates: {holdout.date_column} holds dates, which a model cannot use."


def threshold_conflicts(cohort: CohortSpec, thresholds: ThresholdSpec) -> Iterator[str]:
    for key, names in (("fixed", thresholds.fixed), ("serve_strata", thresholds.serve_strata)):
        if names and not cohort.strata:
            yield f"[thresholds] {key}: It names strata. Set strata under [cohort]."
        elif cohort.strata and (labels := cohort.strata.labels):
            for name in names:
                if name.replace(" ", "") not in labels:
                    yield (
                        f"[thresholds] {key}: There is no stratum {quoted(name)}. "
                        f"The strata are {listed(map(quoted, labels))}."
                    )


def schedule_conflicts(cohort: CohortSpec, schedule: Schedule) -> Iterator[str]:
    if cohort.table.is_relative_to(schedule.inbox):
        yield "[schedule] inbox: It holds the cohort, which would be scored as new cases."


def dicom_conflicts(
    extractor: Extractor, schedule: Schedule, pacs: PacsSpec | None
) -> Iterator[str]:
    needs = ImageNeeds.of(extractor)
    if needs is None and (schedule.dicom or pacs):
        key = "[pacs]" if pacs else "[schedule] dicom"
        yield f"{key}: Only ultrasound-radiomics and ct-nomogram read examinations. Remove it."
    for phase in schedule.series.keys() - set(needs.phases if needs else ()):
        yield f"[schedule] series: {phase} is none of the phases under [features]."
    if needs and pacs and (pacs.modality or needs.modality).upper() != needs.modality:
        yield f"[pacs] modality: The study measures {needs.modality} images. Remove the key."


def report_conflicts(cohort: CohortSpec, report: ReportSpec) -> Iterator[str]:
    for name in report.columns:
        if role := _role(cohort, name):
            yield f"[report]: {name} is {role}, which results cannot be compared or divided by."


def model_conflicts(cohort: CohortSpec, extractor: Extractor, learner: Learner) -> Iterator[str]:
    added = learner.added_columns()
    if cohort.outlines and not {"image", "mask"} <= set(extractor.column_names()):
        yield "[cohort] outlines: This method reads no column mask. Remove it."
    if not (extractor.columns() or cohort.covariates or cohort.ratios or added):
        yield "[cohort] covariates is missing. This method learns from nothing else."
    for name in filter(None, (*added, learner.groups_column())):
        role = _role(cohort, name)
        if role and (name in added or role != "the outcome"):
            yield f"[model]: {name} is {role}, which a model must not depend on."


def _role(cohort: CohortSpec, name: str) -> str | None:
    def header(name: str) -> str:
        return header_key(cohort.columns.get(name, name))

    if header(name) == header(cohort.outcome):
        return "the outcome"
    return "an ID" if header(name) in (*ALL_IDS, *map(header, ALL_IDS)) else None

"""Gate a stored version on another cohort."""

from contextlib import suppress
from dataclasses import replace

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Gated
from thyroflow.flows.session import Session, run_flow
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.evidence import Trial
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.gating import Contender, gate
from thyroflow.flows.steps.reading import Cases, as_source, source_name, with_hints
from thyroflow.flows.steps.review import review
from thyroflow.registry.records import Record
from thyroflow.registry.versions import find_version
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.tables.cases import read_cases


def validate(
    study: StudySource,
    cases: Cases,
    *,
    version: int | None = None,
    separate_ids: bool = False,
    home: Location | None = None,
) -> Gated:
    desk, source = Desk.open(study, home), as_source(cases)
    with desk.read() as book:
        number = find_version(book, version).number

    def flow(session: Session) -> Gated:
        contender = stage("load", Contender.stored, session, number)
        layout, extractor = (
            with_hints(contender.scorer.layout, desk.study),
            contender.scorer.extractor,
        )
        manifest = contender.scorer.manifest
        read = read_cases(source, layout, extractor, outcome=True)
        # The covariates that the model dropped are welcome, for comparing, but not required.
        with suppress(InputError):
            wide = manifest.layout.for_scoring((*manifest.layout.covariates, *layout.added))
            wide = with_hints(wide, desk.study)
            more = read_cases(source, wide, extractor, outcome=True)
            read = tuple(replace(c, values=m.values) for c, m in zip(read, more, strict=True))
            layout = wide
        labelled = [case for case in read if case.outcome is not None]
        if not labelled:
            raise InputError(f"{source_name(source)}, column {layout.outcome} is empty.")
        measured = stage("extract", Extraction(extractor, session.workers).run, labelled)
        records = [Record.of(case) for case in measured]
        trial = Trial(measured, records, layout, source_name(source), separate_ids)
        counts = {"in the table": len(read), "without an outcome": len(read) - len(labelled)}
        judged = stage("gate", gate, session, contender, trial, counts)
        with desk.write() as book:
            judged.record(book)
        session.mirror()
        stage("review", review, desk)
        return judged.result

    return run_flow("validate", desk, flow)

"""The commands that take a version to another site: `export`, `import` and `recalibrate`."""

from pathlib import Path

from thyroflow.flows.context import Location, StudyContext, StudySource, load_study, open_home
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.evidence import Exported, Imported
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.runs import start_run
from thyroflow.flows.steps.tables import Cases, as_source
from thyroflow.infra.storage import atomic_write
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.versions import deciding_verdict
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.scoring.export_file import Export, is_export, read_export
from thyroflow.tasks.study.file import MAX_NAME
from thyroflow.tasks.study.imported import imported_study
from thyroflow.tasks.study.spec import Study


def export(
    study: StudySource,
    file: Location,
    *,
    version: int | None = None,
    with_training_rows: bool = False,
    home: Location | None = None,
) -> Exported:
    """Write a version, by default the champion or else the newest, to one file.

    `with_training_rows` agrees to the export of a model that holds some, as an SVM does.
    """
    context, path = StudyContext.open(study, home), Path(file).absolute()
    number = _in_use(context, version)
    if path.exists() and not is_export(path):
        raise InputError(f"{path} exists and is no export, so it is left as it is. Name another.")
    with start_run(context, "mlflow"):
        from thyroflow.flows.export import export

        return export(context.name, number, Private(path), with_training_rows)


def import_(file: Location, study: StudySource, *, home: Location | None = None) -> Imported:
    """Add an exported version to a study, and write the study file if there is none.

    The version must pass `validate` here before it can be the champion.
    """
    source = Path(file).absolute()
    exported = read_export(source)
    absent = not isinstance(study, Study) and not Path(study).exists()
    if absent:
        _write_study(Path(str(study)).absolute(), exported, home)
    context, method = StudyContext.open(study, home), exported.scorer.manifest.method
    if context.study.method != method:
        raise InputError(
            f"{source.name} holds a model of method {method}, and {context.study.path.name} is a "
            f"study of {context.study.method}. Name a study file that does not exist yet."
        )
    with start_run(context.register(), "mlflow"):
        from thyroflow.flows.adopt import import_version

        number, new = import_version(context.name, Private(exported))
    with context.read() as tx:
        report = context.home.reports / deciding_verdict(tx, number).report
    schema, extractor = exported.scorer.schema, exported.scorer.extractor
    files = (each.name for each in extractor.columns() if each.required)
    return Imported(
        study=context.name,
        version=number,
        study_file=context.study.path,
        wrote_study_file=absent,
        already_here=not new,
        digest=exported.digest,
        columns=(schema.outcome, *schema.needed, *files),
        report=report,
    )


def recalibrate(
    study: StudySource,
    cases: Cases,
    *,
    version: int | None = None,
    separate_ids: bool = False,
    promote: bool = False,
    home: Location | None = None,
) -> ValidationResult:
    """Fit a version's risks, by default the newest's, to another cohort, as a new version.

    Cross-validation judges it. With `promote`, a pass makes it champion.
    """
    context = StudyContext.open(study, home)
    number = context.version(version).number
    context.promotions().refuse_withdrawn(number)
    with start_run(context.register(), "mlflow"):
        from thyroflow.flows.recalibrate import recalibrate

        return recalibrate(context.name, number, Private(as_source(cases)), separate_ids, promote)


def _in_use(context: StudyContext, version: int | None) -> int:
    history = context.promotions()
    number = context.version(history.champion if version is None else version).number
    history.refuse_withdrawn(number)
    return number


def _write_study(path: Path, exported: Export, home: Location | None) -> None:
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path.name} does not exist. To have it written, end its name in .toml.")
    label, taken = exported.label, Ledger(open_home(home)).studies()
    # Studies of one name share their history.
    names = (f"{label.study[: MAX_NAME - 5]}-{n}" if n > 1 else label.study for n in range(1, 9999))
    name = next(name for name in names if taken.get(name, path).resolve() == path.resolve())
    text = imported_study(name, exported.scorer.manifest.method, label.learner, label.settings)
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")
        try:
            load_study(draft)
        except InputError as error:
            raise InputError(
                f"The export's settings make no valid study file. Write {path.name} yourself, or "
                f"with thyroflow init, and import again. {error}"
            ) from None

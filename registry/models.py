"""Model versions in MLflow's registry: storing, loading, and mirroring the ledger's decisions."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.release import RELEASE
from thyroflow.infra.storage.atomic import draft_folder
from thyroflow.registry.automatic_outlines import gives_automatic
from thyroflow.registry.ledger import Ledger, StudyTransaction
from thyroflow.registry.ownership import TAG, ledger_id
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.pyfunc import AUTOMATIC_MARKER, revision_marker
from thyroflow.registry.tracking import MlflowRun, unless_it_exists
from thyroflow.registry.versions import all_versions, current_verdicts, loosened_for, overall
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.scoring.scorer import Scorer

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MISSING = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "ENDPOINT_NOT_FOUND")


def claim(client: "MlflowClient", ledger: Ledger, study: str) -> None:
    """Mark the study's name in MLflow as this ledger's, unless it is someone else's."""
    about = f"The versions of the thyroflow study {study}. The alias champion scores its cases."
    with unless_it_exists():
        client.create_registered_model(study, {TAG: ledger_id(ledger, study)}, about)
    _require_ours(client, ledger, study)


def _require_ours(client: "MlflowClient", ledger: Ledger, study: str) -> None:
    ours, owner = ledger_id(ledger, study), client.get_registered_model(study).tags.get(TAG)
    if owner is None and _trained_here(client, ledger, study):
        client.set_registered_model_tag(study, TAG, ours)
    elif owner != ours:
        raise SettingsError(
            f"The model {study} in MLflow belongs to another home or program, and was left as it "
            "is. Give your study another name, or share that home's ledger_url. If the model is "
            f"this home's after all, set its tag {TAG} to {ours} in MLflow."
        )


def _trained_here(client: "MlflowClient", ledger: Ledger, study: str) -> bool:
    """For a model without the tag, which release 0.1.0 did not set."""
    with ledger.read(study) as tx:
        known = {version.mlflow_run for version in all_versions(tx)}
    runs = {version.run_id for version in client.search_model_versions(f"name = '{study}'")}
    # A training that was killed leaves a version that no ledger knows.
    return bool(known & runs) or all(
        run and client.get_run(run).info.status != "FINISHED" for run in runs
    )


def register(
    run: MlflowRun, study: str, scorer: Scorer, after: int, scratch: Path
) -> tuple[int, str]:
    """Store a scorer as a version numbered above `after`. Returns its number and digest."""
    import mlflow.pyfunc

    with draft_folder(scratch) as folder:
        digest = scorer.save(folder / "scorer")
        mlflow.pyfunc.save_model(
            str(folder / "model"),
            loader_module="thyroflow.registry.pyfunc",
            data_path=str(folder / "scorer"),
            # Not thyroflow itself: pip would take a stranger's package of that name from PyPI.
            pip_requirements=[],
            metadata={"thyroflow": RELEASE},
        )
        run.log_folder(folder / "model", "model")
    client = run.client
    with unless_it_exists():
        client.create_registered_model(study)
    source = f"{client.get_run(run.id).info.artifact_uri}/model"
    # MLflow counts from 1 again if someone deletes the model there; the ledger's numbers last.
    while (number := int(client.create_model_version(study, source, run.id).version)) <= after:
        client.delete_model_version(study, str(number))
    client.update_run(run.id, name=f"version {number}")
    return number, digest


def load(client: "MlflowClient", study: str, number: int, run_id: str, digest: str) -> Scorer:
    from mlflow.exceptions import MlflowException

    try:
        if client.get_model_version(study, str(number)).run_id != run_id:
            raise DamagedError("it was replaced in MLflow")
        if not client.list_artifacts(run_id, "model/data/scorer"):
            raise DamagedError("its files are gone from MLflow")
        with tempfile.TemporaryDirectory() as folder:
            stored = client.download_artifacts(run_id, "model/data/scorer", folder)
            return Scorer.load(Path(stored), digest)
    except MlflowException as error:
        if error.error_code not in _MISSING:
            raise
        cause = "it was deleted in MLflow"
    except DamagedError as error:
        cause = str(error)
    raise DamagedError(
        f"Version {number} of {study} is refused: {cause}. Restore a backup, or roll it back and "
        "train again."
    )


def accept_revision(run: MlflowRun, revision: int) -> None:
    """Tell `mlflow.pyfunc.load_model`, which has no ledger, that the version passed again."""
    run.client.log_text(run.id, "", f"model/data/{revision_marker(revision)}")


def mirror(client: "MlflowClient", ledger: Ledger, study: str) -> None:
    """Make the aliases and tags in MLflow say what the ledger says."""
    mirrored = None
    # MLflow has no compare-and-set, so go round again if a decision was made meanwhile.
    while True:
        with ledger.read(study) as tx:
            wanted = _aliases(tx), _tags(tx)
        if wanted == mirrored:
            return
        _apply(client, ledger, study, *wanted)
        mirrored = wanted


def _aliases(tx: StudyTransaction) -> dict[str, int | None]:
    return {"champion": PromotionHistory.of(tx).champion, "challenger": challenger(tx)}


def _tags(tx: StudyTransaction) -> dict[int, dict[str, str]]:
    history = PromotionHistory.of(tx)
    tags = {}
    for number in (version.number for version in all_versions(tx)):
        tags[number] = {"verdict": overall(current_verdicts(tx, number)).value}
        # Not the reason: a person typed it, and it may name a patient.
        if history.overridden(number):
            tags[number]["override"] = "true"
        if loosened := loosened_for(tx, number):
            tags[number]["loosened_limits"] = loosened
        if (automatic := gives_automatic(tx, number)) is not None:
            tags[number][AUTOMATIC_MARKER] = "true" if automatic else "false"
        if number in history.withdrawn:
            tags[number]["withdrawn"] = "true"
    return tags


def _apply(
    client: "MlflowClient",
    ledger: Ledger,
    study: str,
    aliases: dict[str, int | None],
    tags: dict[int, dict[str, str]],
) -> None:
    stored = {int(v.version): v for v in client.search_model_versions(f"name = '{study}'")}
    if not stored:
        return
    _require_ours(client, ledger, study)
    present = {name: int(n) for name, n in client.get_registered_model(study).aliases.items()}
    for alias, number in aliases.items():
        if number is not None and number in stored:
            if present.get(alias) != number:
                client.set_registered_model_alias(study, alias, str(number))
        elif alias in present:
            client.delete_registered_model_alias(study, alias)
    for number in stored.keys() & tags.keys():
        for key, value in tags[number].items() - stored[number].tags.items():
            if key == AUTOMATIC_MARKER:
                # Before the tag, which says that this is done. A loaded model sees no tags.
                client.log_text(str(stored[number].run_id), value, f"model/data/{key}")
            client.set_model_version_tag(study, str(number), key, value)

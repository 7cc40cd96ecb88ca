"""Generate a cohort, then train, gate, promote and score, in a home of its own."""

from pathlib import Path

from thyroflow.flows.commands.scoring import score_inbox
from thyroflow.flows.commands.versions import train
from thyroflow.flows.context import Location
from thyroflow.flows.results import Result
from thyroflow.flows.results.scores import Scores
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.terminal import say
from thyroflow.infra.home import Home
from thyroflow.infra.services import environment, running
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.methods import NAMES
from thyroflow.tasks.synthetic.study import HEADING, write_study

# A team's servers, ledger and alerts must never get the demo's cases.
_TEAM_SETTINGS = "THYROFLOW_(?!VERBOSE|WORKER)"


class Demonstrated(Result):
    synthetic: bool = True
    home: Path
    study_file: Path
    trained: ValidationResult
    scores: Scores | None


def demo(folder: Location | None = None, *, method: str = "clinical") -> Demonstrated:
    """Generate a synthetic cohort in `folder`, then train, gate, promote and score it."""
    if method not in NAMES:
        raise InputError(f"There is no method {method}. The methods are {', '.join(NAMES)}.")
    place = Path(folder or f"thyroflow-demo/{method}").absolute()
    _require_free(place)
    with environment.replaced({}, hiding=_TEAM_SETTINGS):
        home = Home.open(place / "home")
        with running(home, {"prefect", "mlflow", "dask"}, say):
            say(f"Generating a synthetic cohort in {place}")
            study = write_study(place, method)
            say("Training and gating")
            trained = train(study, promote=True, home=home.path)
            scores = None
            if trained.promoted:
                say("Scoring the inbox")
                scores = score_inbox(study, rescore=True, home=home.path)
    return Demonstrated(home=home.path, study_file=study, trained=trained, scores=scores)


def _require_free(folder: Path) -> None:
    """Only an earlier demo may be written over."""
    study = folder / "study.toml"
    earlier = study.is_file() and study.read_bytes().startswith(HEADING.encode())
    if folder.exists() and not earlier and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Give the demo a new folder.")

"""The commands that keep a study in use."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thyroflow.flows.cli import formatting, overview, score_text, version_text
from thyroflow.flows.cli.app import DONE, FAULT, GATE, Answer, StudyFile, command
from thyroflow.tasks.core.errors import InputError


@command("score study.toml new-cases.xlsx --out risks.xlsx")
def score(
    study: StudyFile,
    cases: Annotated[Path | None, Argument(help="A table. By default the inbox is scored.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default CASES-scores.csv.")] = None,
    rescore: Annotated[bool, Option("--rescore", help="Score all of the inbox again.")] = False,
    no_record: Annotated[
        bool, Option("--no-record", help="Keep nothing of the table in the ledger or the cache.")
    ] = False,
) -> Answer:
    """Score a table, or else the inbox, with the champion."""
    from thyroflow.flows.commands.scoring import score, score_inbox

    if cases:
        result = score(study, cases, out=out or f"{cases.stem}-scores.csv", record=not no_record)
    elif no_record:
        raise InputError("--no-record goes with a table of cases. The inbox is always recorded.")
    elif out:
        raise InputError("--out goes with a table of cases. The inbox's scores go to the outbox.")
    else:
        result = score_inbox(study, rescore=rescore)
    return Answer(result, score_text.scored(result, study, recorded=not no_record))


@command("explain study.toml N-0114")
def explain(
    study: StudyFile,
    case_id: Annotated[str, Argument(help="As in the table of scores.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="An .html file.")] = None,
) -> Answer:
    """Write a page on why a case got its risk."""
    from thyroflow.flows.commands.scoring import explain

    result = explain(study, case_id, out=out)
    return Answer(result, [f"Wrote {result.page}", "Next: open it in a browser."])


@command("outcomes study.toml diagnoses.xlsx")
def outcomes(
    study: StudyFile,
    table: Annotated[Path, Argument(help="With case_id or patient_id, and the outcome.")],
) -> Answer:
    """Record diagnoses that arrived later."""
    from thyroflow.flows.commands.outcomes import outcomes

    result = outcomes(study, table)
    return Answer(result, score_text.outcomes(result, study))


@command("retrain study.toml")
def retrain(study: StudyFile) -> Answer:
    """Do now what scheduled retraining does."""
    from thyroflow.flows.commands.versions import retrain

    result = retrain(study)
    if result.trained is None:
        same = "Nothing has changed since the newest version."
        return Answer(result, [same, formatting.next_step("status", study)])
    code = DONE if result.trained.verdict == "pass" else GATE
    return Answer(result, version_text.validated(result.trained, study), code)


@command('rollback study.toml --reason "wrong units"')
def rollback(
    study: StudyFile, reason: Annotated[str, Option(metavar="TEXT", help="Kept in the history.")]
) -> Answer:
    """Withdraw the champion, and return to the one before."""
    from thyroflow.flows.commands.versions import rollback

    result = rollback(study, reason)
    return Answer(result, version_text.rolled_back(result, study))


@command("serve study.toml other-study.toml")
def serve(
    studies: Annotated[list[Path], Argument(metavar="STUDY...")], announce: Callable[[Answer], None]
) -> None:
    """Run the schedules and the web interfaces until stopped."""
    from thyroflow.flows.commands.serve import serve

    try:
        serve(*studies, ready=lambda status: announce(Answer(status, overview.serving(status))))
    except KeyboardInterrupt:
        return


@command("status study.toml --check")
def status(
    study: Annotated[Path | None, Argument(help="By default every study in the home.")] = None,
    check: Annotated[bool, Option("--check", help="Exit with 1 unless all is well.")] = False,
) -> Answer:
    """Show the champion, the last and next run, and alerts."""
    from thyroflow.flows.commands.status import home_status, status

    result = status(study) if study else home_status()
    if check and result.problems:
        failed = [f"Check failed. {problem}" for problem in result.problems]
        return Answer(result, [*overview.status(result), *failed], FAULT)
    return Answer(result, overview.status(result))


@command("history study.toml")
def history(study: StudyFile) -> Answer:
    """List every version and decision."""
    from thyroflow.flows.commands.history import history

    result = history(study)
    return Answer(result, overview.history(result, study))

"""The commands that look after a home, its studies' records and a cluster."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thyroflow.flows.cli import formatting
from thyroflow.flows.cli.app import DONE, FAULT, Answer, StudyFile, command
from thyroflow.flows.terminal import say

Reason = Annotated[str, Option(metavar="TEXT", help="Kept in the ledger.")]


@command("certificates tls")
def certificates(folder: Annotated[Path, Argument(help="A new folder.")]) -> Answer:
    """Issue the TLS certificates of a cluster."""
    from thyroflow.flows.results import Written
    from thyroflow.infra.execution.certificates import issue_certificates

    issue_certificates(folder)
    wrote = f"Wrote {folder}. Copy it to each machine's home, as tls, and keep it secret."
    return Answer(Written(path=folder.absolute()), [wrote, formatting.next_step("scheduler")])


@command("scheduler --host 10.0.0.5")
def scheduler(
    host: Annotated[str, Option(help="The address to listen at.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port.")] = 8786,
) -> None:
    """Run the scheduler of a cluster until stopped."""
    from thyroflow.infra.execution.nodes import run_scheduler
    from thyroflow.infra.home import Home

    with suppress(KeyboardInterrupt):
        run_scheduler(Home.open(), host, port, say)


@command("worker tls://10.0.0.5:8786 --data /mnt/images")
def worker(
    address: Annotated[str | None, Argument(help="By default the scheduler setting.")] = None,
    data: Annotated[
        list[str] | None, Option(metavar="FOLDER", help="Refuse to join unless this can be read.")
    ] = None,
    processes: Annotated[int | None, Option(min=1, help="By default one for each core.")] = None,
    gpu: Annotated[bool, Option("--gpu", help="Offer this machine's GPUs.")] = False,
) -> None:
    """Join this machine to a cluster until stopped."""
    from thyroflow.infra.execution.nodes import run_worker
    from thyroflow.infra.home import Home

    with suppress(KeyboardInterrupt):
        run_worker(Home.open(), address, data or (), processes, gpu, say)


@command("backup thyroflow.tar.gz")
def backup(file: Annotated[Path, Argument(help="Outside the home.")]) -> Answer:
    """Save the whole home to a file, also while it is in use."""
    from thyroflow.flows.results import Written
    from thyroflow.infra.home import Home
    from thyroflow.infra.maintenance.backup import backup

    result = Written(path=file.absolute(), notes=tuple(backup(Home.existing(), file)))
    wrote = f"Wrote {result.path}. It names patients, so store it as safely as the home."
    return Answer(result, [*result.notes, wrote, formatting.next_step("restore", file)])


@command("restore thyroflow.tar.gz")
def restore(file: Annotated[Path, Argument(help="What backup wrote.")]) -> Answer:
    """Unpack a backup into an empty home."""
    from thyroflow.flows.commands.lifecycle import restore

    result = restore(file)
    restored = (
        f"Restored {result.path} as it was on {result.backed_up.astimezone():%Y-%m-%d %H:%M}. "
        "Any rollback, void or forget since then must be done again."
    )
    return Answer(result, [restored, *result.notes, formatting.next_step("status")])


@command("prune --days 90")
def prune(
    days: Annotated[float, Option(min=0, help="Keep all that is younger than this.")] = 30,
) -> Answer:
    """Free the cache of what no score refers to."""
    from thyroflow.flows.commands.prune import prune

    result = prune(days)
    freed = f"Removed {result.files:,} files ({result.bytes / 1e6:,.1f} MB)"
    return Answer(
        result, [f"{freed} and kept {result.kept_files:,}.", formatting.next_step("status")]
    )


@command("forget study.toml --patient P-0114")
def forget(
    study: StudyFile, patient: Annotated[str, Option(metavar="ID", help="As in the tables.")]
) -> Answer:
    """Erase a patient from the ledger and the cache, for good."""
    from thyroflow.flows.commands.patients import forget

    result = forget(study, patient)
    lines = [f"The patient is erased, and left out of {result.study} from now on.", *result.notes]
    holders = {
        "Versions that were trained on them": result.trained_on,
        "Versions whose reports count them": result.judged_on,
        "Other studies with this ID, each of which needs its own forget": result.other_studies,
    }
    lines += [f"{what}: {', '.join(map(str, found))}" for what, found in holders.items() if found]
    lines += [
        "They are still in:",
        *(f"  {file}" for file in result.files),
        "  earlier backups, and any files of scores, features or overlays that commands wrote",
    ]
    return Answer(
        result, [*lines, formatting.next_step("retrain" if result.trained_on else "status", study)]
    )


@command('void study.toml N-0114 --reason "wrong patient"')
def void(
    study: StudyFile,
    case_id: Annotated[str, Argument(help="As in the table of scores.")],
    reason: Reason = "",
) -> Answer:
    """Withdraw a score that was filed under the wrong patient."""
    from thyroflow.flows.commands.patients import void

    result = void(study, case_id, reason=reason)
    lines = [f"Voided {case_id} of patient {result.patient_id}.", *result.notes]
    lines += ["Its outcome was dropped."] * bool(result.outcomes_dropped)
    lines += [f"Wrote {result.out}"] * bool(result.out)
    return Answer(result, [*lines, "Next: correct the row in its table, and it is scored anew."])


@command('retire study.toml --reason "replaced by nodules-2027"')
def retire(
    study: Annotated[Path, Argument(metavar="STUDY", help="The study file, or the study's name.")],
    reason: Reason = "",
) -> Answer:
    """End a study's runs and alerts. Its records stay."""
    from thyroflow.flows.commands.lifecycle import retire

    result = retire(study, reason=reason)
    return Answer(
        result, [f"{result.study} is retired.", *result.notes, formatting.next_step("status")]
    )


@command("resume study.toml")
def resume(
    study: StudyFile,
    version: Annotated[int | None, Option(metavar="N", help="Confirm the champion.")] = None,
) -> Answer:
    """Go on with a study that is held after a restore, or retired."""
    from thyroflow.flows.commands.lifecycle import resume

    result = resume(study, version=version)
    return Answer(
        result, [f"{result.study} goes on.", *result.notes, formatting.next_step("score", study)]
    )


@command("move /mnt/new/study.toml")
def move(study: StudyFile) -> Answer:
    """Say that a study's file or folders are in a new place."""
    from thyroflow.flows.commands.lifecycle import move

    result = move(study)
    moved = f"{result.study} is now read from {result.study_file}"
    return Answer(result, [moved, *result.notes, formatting.next_step("status", study)])


@command("alerts --test")
def alerts(
    test: Annotated[bool, Option("--test", help="Try every receiver and heartbeat.")] = False,
) -> Answer:
    """List the open alerts, or test where they go."""
    from thyroflow.flows.commands.alerts import alerts

    result = alerts(test=test)
    lines = [
        f"{study}: {line}"
        for study, own in result.studies.items()
        for line in formatting.alerts(own)
    ] or ["No alert is open."]
    lines += [f"{name} {problem or 'took the test'}." for name, problem in result.tested.items()]
    if not result.receivers:
        lines.append("Nobody is told of alerts. Set alert_urls in the home's settings.toml.")
    return Answer(result, lines, FAULT if any(result.tested.values()) else DONE)

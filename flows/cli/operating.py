"""The commands that look after a home and a cluster."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thyroflow.flows.cli import formatting
from thyroflow.flows.cli.app import Answer, command
from thyroflow.flows.terminal import say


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

    result = Written(path=file.absolute(), notes=tuple(backup(Home.open(), file)))
    wrote = f"Wrote {result.path}. It names patients, so store it as safely as the home."
    return Answer(result, [*result.notes, wrote, formatting.next_step("restore", file)])


@command("restore thyroflow.tar.gz")
def restore(file: Annotated[Path, Argument(help="What backup wrote.")]) -> Answer:
    """Unpack a backup into an empty home."""
    from thyroflow.flows.results import Written
    from thyroflow.infra.maintenance.backup import kept_elsewhere, restore

    home = restore(file)
    result = Written(path=home.path, notes=tuple(kept_elsewhere(home)))
    return Answer(result, [*result.notes, f"Restored {home.path}", formatting.next_step("status")])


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

"""Whether the inbox and the outbox are the folders that they were, and not bare mount points."""

from pathlib import Path

import psutil

from thyroflow.flows.context import StudyContext
from thyroflow.infra.errors import ServiceError
from thyroflow.registry.folders import known_mounts, set_mounts


def require_folders(context: StudyContext) -> None:
    """A folder is made only before its first use. Later, one that is missing has been lost."""
    schedule = context.study.schedule
    with context.read() as tx:
        known = known_mounts(tx)
    found = {}
    for role, folder in (("inbox", schedule.inbox), ("outbox", schedule.outbox)):
        try:
            found[str(folder)] = _require(role, folder, known.get(str(folder)))
        except OSError as error:
            raise unusable(role, error) from None
    for root in schedule.data_roots:
        if not (root.startswith("s3://") or Path(root).is_dir()):
            raise ServiceError(
                "A folder in data_roots is missing. Mount it or correct the study file; "
                "the cases wait."
            )
    if found != known:
        with context.write() as tx:
            set_mounts(tx, found)


def unusable(role: str, error: OSError) -> ServiceError:
    return ServiceError(
        f"The {role} cannot be used: {error.strerror}. Check its share, its free space and its "
        "permissions; the cases wait."
    )


def _require(role: str, folder: Path, was_on: str | None) -> str:
    """Returns the folder's mount."""
    # Looking at the folder comes first, since that is what makes an automounter mount it.
    there, mounts = folder.exists(), _mounts()
    if was_on and was_on not in mounts.values():
        raise ServiceError(
            f"The share or disk of the {role} is not mounted. Mount it; the cases wait. If the "
            "folder is now on another disk for good, run thyroflow move."
        )
    if not there:
        above = next(parent for parent in folder.parents if parent.exists())
        if was_on is not None or not (above in mounts or any(above.iterdir())):
            raise ServiceError(
                f"The {role} is missing. Mount its share, or make the folder; the cases wait."
            )
    folder.mkdir(parents=True, exist_ok=True)
    real = folder.resolve()
    return next((mounts[place] for place in (real, *real.parents[:-1]) if place in mounts), "")


def _mounts() -> dict[Path, str]:
    return {
        Path(each.mountpoint): f"{each.fstype} {each.mountpoint}"
        for each in psutil.disk_partitions(all=True)
    }

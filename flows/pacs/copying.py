"""What a worker does with an item that has arrived: it screens it, and keeps a copy if need be."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.storage.atomic import atomic_write
from thyroflow.registry.staging import file_name
from thyroflow.tasks.core.case_errors import Fault, case_errors
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.dicom.examination import Examination, Item, LeftOut, Screened


@dataclass(frozen=True)
class Arrival:
    examination: Examination
    item: Item
    files: Sequence[Path]
    target: Path
    whole: bool = True
    """Whether `files` are all of a series, so that earlier copies of other slices go."""
    any_picture: bool = False


def copy_item(drafts: Path, arrival: Arrival) -> Screened | Fault:
    from thyroflow.tasks.dicom.screening import screen

    item, target, written = arrival.item, arrival.target, set()

    def keep(uid: str, content: bytes) -> None:
        written.add(path := target / file_name(uid) if item.is_series else target)
        with atomic_write(path, drafts, mode=0o600) as draft:
            draft.write_bytes(content)

    try:
        with case_errors(ServiceError):
            found = screen(
                arrival.examination, item, arrival.files, keep, any_picture=arrival.any_picture
            )
    except CaseError:
        return Screened(LeftOut.FAILED)
    except Fault as fault:
        return Fault(fault.trace)
    if item.is_series and arrival.whole and not found.left_out:
        for stale in set(target.iterdir()) - written:
            stale.unlink()
    return found

"""Chooses one of the structures in a mask file."""

from collections.abc import Sequence

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.alignment import EMPTY

Label = int | str | None

_LISTED = 12


def choose(structures: Sequence[tuple[int, str]], label: Label) -> int:
    """The place in `structures`, each a number and a name or "", of the one that is meant."""
    if not structures:
        raise CaseError(EMPTY)
    wanted = str(label).strip().casefold()
    by_name = [at for at, (_, name) in enumerate(structures) if name.strip().casefold() == wanted]
    by_number = [at for at, (number, _) in enumerate(structures) if str(number) == wanted]
    if label is None:
        matching = list(range(len(structures)))
    else:
        matching = by_number if isinstance(label, int) else by_name or by_number
    if len(matching) == 1:
        return matching[0]
    *others, last = [
        f"{number} ({name})" if name else str(number) for number, name in structures[:_LISTED]
    ] + [f"{len(structures) - _LISTED} more"] * (len(structures) > _LISTED)
    listed = f"labels {', '.join(others)} and {last}" if others else f"label {last}"
    if label is None:
        raise CaseError(f"has {listed}. Set label under [features].")
    raise CaseError(
        f"has {listed}, of which {len(matching) or 'none'} match {label}. "
        "Correct the mask, or label under [features]."
    )

"""Which of an examination's items make cases, and why the others do not."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from thyroflow.tasks.core.outline import spelt_points
from thyroflow.tasks.core.text import header_key, listed, matching
from thyroflow.tasks.dicom.examination import Examination, Item, LeftOut, Screened
from thyroflow.tasks.dicom.needs import ULTRASOUND, ImageNeeds

CALLIPERS = "callipers"
_AGES, _SEXES = ("age", "age_years"), ("sex", "gender")
_SPELLINGS = ("f", "m"), ("female", "male"), ("w", "m"), ("woman", "man"), ("women", "men")
"""Female, then male. M alone says nothing: beside H, it stands for mujer."""


@dataclass(frozen=True)
class Part:
    item: Item
    screened: Screened
    from_pacs: bool = False

    @property
    def kept(self) -> bool:
        return self.screened.left_out is None


@dataclass(frozen=True)
class Candidate:
    """A case, before it has its covariates."""

    key: str
    """The UID of its picture or mask; empty for the one case of a CT with several phases."""
    parts: Mapping[str, Part]
    """By column."""
    problem: str | None = None

    @property
    def own(self) -> Part | None:
        return next((part for part in self.parts.values() if part.item.uid == self.key), None)

    @property
    def cells(self) -> dict[str, str]:
        points = self.own.screened.callipers if self.own else ()
        return {CALLIPERS: spelt_points((x + 0.5, y + 0.5) for x, y in points)} if points else {}


@dataclass
class Selection:
    candidates: list[Candidate] = field(default_factory=list)
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    """Files, by reason."""


def select(
    parts: Sequence[Part], needs: ImageNeeds, series: Mapping[str, Sequence[str]]
) -> Selection:
    """`series` has the descriptions of each phase."""
    found, kept = Selection(), [part for part in parts if part.kept]
    if needs.modality == ULTRASOUND:
        first = {part.screened.pixels: part for part in reversed(kept)}.values()
        found.candidates = [Candidate(p.item.uid, {"image": p}) for p in kept if p in first]
    else:
        found.candidates = list(_outlined_series(kept, needs, series))
    used = [part for candidate in found.candidates for part in candidate.parts.values()]
    drawn_on = {uid for part in kept for uid in part.screened.refers_to}
    there = {part.item.uid for part in kept}
    for part in (part for part in parts if part not in used):
        if part.screened.left_out:
            reason = part.screened.left_out
        elif part.item.is_mask:
            paired = there.intersection(part.screened.refers_to)
            reason = LeftOut.NO_PHASE if paired else LeftOut.NO_SERIES
        elif part.item.is_series:
            reason = LeftOut.NO_PHASE if part.item.uid in drawn_on else LeftOut.NO_MASK
        else:
            reason = LeftOut.DUPLICATE
        found.left_out[reason] += part.item.files
    return found


def is_phase(item: Item, phase: str, series: Mapping[str, Sequence[str]]) -> bool:
    if phase in series:
        return any(matching(pattern, [item.description]) for pattern in series[phase])
    # As a word of its own, or "enhanced" would take the unenhanced series.
    return not phase or f"_{header_key(phase)}_" in f"_{_words(item.description)}_"


def _words(description: str) -> str:
    return header_key("".join(sign if sign.isalnum() else " " for sign in description))


def _outlined_series(
    kept: Sequence[Part], needs: ImageNeeds, series: Mapping[str, Sequence[str]]
) -> Iterator[Candidate]:
    pairs = [
        (image, mask)
        for mask in kept
        for image in kept
        if image.item.is_series and image.item.uid in mask.screened.refers_to
    ]
    by_prefix = {
        prefix: [pair for pair in pairs if is_phase(pair[0].item, phase, series)]
        for phase, prefix in needs.prefixes.items()
    }
    if len(by_prefix) == 1:
        ((prefix, own),) = by_prefix.items()
        masks = Counter(mask.item.uid for _, mask in own)
        for image, mask in {mask.item.uid: (image, mask) for image, mask in own}.values():
            problem = "Its mask refers to several series. Draw it on one."
            files = {f"{prefix}image": image, f"{prefix}mask": mask}
            yield Candidate(mask.item.uid, files, problem if masks[mask.item.uid] > 1 else None)
    elif all(by_prefix.values()):
        yield _of_phases(by_prefix)


def _of_phases(by_prefix: Mapping[str, Sequence[tuple[Part, Part]]]) -> Candidate:
    """Nothing says which of one phase's masks goes with which of another's."""
    files, problem = {}, None
    for prefix, pairs in by_prefix.items():
        files[f"{prefix}image"], files[f"{prefix}mask"] = pairs[0]
    if several := [prefix[:-1] for prefix, pairs in by_prefix.items() if len(pairs) > 1]:
        problem = (
            f"There are several masks for the phase {listed(several)}. Leave one in the "
            "examination, or list the nodules in a table with their files."
        )
    elif len({pairs[0][0].item.uid for pairs in by_prefix.values()}) < len(by_prefix):
        problem = "One series fits two phases. Tell them apart with series under [schedule]."
    return Candidate("", files, problem)


def demographics(
    examination: Examination, names: Sequence[str], spellings: Mapping[str, Sequence[str] | None]
) -> dict[str, str]:
    """The cells for those of `names` that mean age or sex, where the header settles them.

    `spellings` has a cohort's labels by column, or None for a column of numbers.
    """
    cells = {}
    for name in names:
        labels = spellings.get(name, ("F", "M"))
        if header_key(name) in _AGES and examination.age is not None:
            cells[name] = str(examination.age)
        elif header_key(name) in _SEXES and examination.sex and labels:
            by_key = {header_key(label): label for label in labels}
            for pair in (pair for pair in _SPELLINGS if by_key.keys() >= set(pair)):
                cells[name] = by_key[pair[examination.sex == "M"]]
    return cells

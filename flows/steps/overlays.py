"""Writing overlays where people can look at them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from thyroflow.flows.steps.extraction import Extraction
from thyroflow.infra.storage import atomic_write
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.core.fingerprint import fingerprint

_CASES_PER_SHEET = 200


def file_stem(case_id: str) -> str:
    """An ID as a file's name. Where it has to be respelt, a digest keeps it apart from others."""
    stem = re.sub(r"[^\w.-]+|^\.", "_", case_id)[:80]
    return stem if stem == case_id else f"{stem}-{fingerprint(case_id)[:6]}"


def write_text(path: Path, text: str) -> None:
    with atomic_write(path, mode=0o600) as draft:
        draft.write_text(text, encoding="utf-8")


def write_attachments(
    overlays: Sequence[Overlay], folder: Path, stem: str, spared: Collection[Path] = ()
) -> None:
    """`spared` are resolved paths that stay as they are, such as outlines corrected in place."""
    for number, overlay in enumerate(overlays, 1):
        for suffix, text in overlay.attachments.items():
            path = folder / f"{stem}{f'-{number}' if len(overlays) > 1 else ''}{suffix}"
            if path.resolve() not in spared:
                write_text(path, text)


def write_contact_sheets(
    study: str, extraction: Extraction, cases: Sequence[Case], folder: Path
) -> list[Path]:
    """Cases that the extractor rejected come first, since they are the ones to look at."""
    rejected = [c for c in cases if c.has_problem(ReasonCode.UNUSABLE_FILE) and c.cache_key]
    spared = {Path(place).resolve() for case in cases for place in case.files.values()}
    cases = [case for case in (*map(extraction.locate, rejected), *cases) if case.located]
    if not cases:
        return []
    from thyroflow.tasks.report.page import render_page

    sheets: list[Path] = []
    for start in range(0, len(cases), _CASES_PER_SHEET):
        batch, pictures = cases[start : start + _CASES_PER_SHEET], []
        for case, overlays in zip(batch, extraction.draw(batch), strict=True):
            label = f"{case.case_id}:" + (f" rejected. {case.problem}" if case.problem else "")
            pictures += [replace(each, caption=f"{label} {each.caption}") for each in overlays]
            write_attachments(overlays, folder, file_stem(case.case_id), spared)
        lead = f"What was measured in cases {start + 1} to {start + len(batch)} of {len(cases)}."
        sheets.append(folder / f"overlays-{len(sheets) + 1}.html")
        write_text(sheets[-1], render_page(f"{study}: overlays", lead, (), pictures))
    for stale in set(folder.glob("overlays-[0-9]*.html")) - set(sheets):
        stale.unlink()
    return sheets

"""Versions: their standing, their reports, two side by side, and the decisions on them."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Response
from fastapi.responses import HTMLResponse

from thyroflow.flows.commands.history import History, Version
from thyroflow.flows.commands.performance import performance
from thyroflow.flows.console import answers
from thyroflow.flows.console.access import Approver, Viewer
from thyroflow.flows.console.answers import LARGEST_NUMBER, TEXT, Links, Number
from thyroflow.flows.console.notices import Notice
from thyroflow.flows.console.rendering import TEMPLATES, page, then
from thyroflow.flows.context import StudyContext
from thyroflow.registry.promotion import approvers, objection
from thyroflow.registry.versions import VerdictRecord, all_verdicts, deciding_verdict
from thyroflow.tasks.evaluation.verdict import Verdict

router = APIRouter(prefix="/studies/{name}")
Reason = Annotated[str, Form(max_length=2000, pattern=TEXT)]
Compared = Annotated[int, Query(ge=1, le=LARGEST_NUMBER)]

_REPORT_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)


@dataclass(frozen=True)
class Standing:
    version: Version
    notice: Notice
    deciding: VerdictRecord
    verdicts: list[VerdictRecord]
    approvers: list[str]
    objection: str | None
    """Why promoting it needs an override."""


@router.get("/versions")
def versions(visitor: Viewer, name: str) -> Response:
    context = visitor.study(name)
    history = answers.study_history(visitor, context)
    standings = [_standing(context, history, each.version) for each in reversed(history.versions)]
    links = Links.of(visitor)
    return page(visitor.request, "versions.html", context, standings=standings, links=links)


@router.get("/versions/compare")
def compare(visitor: Viewer, name: str, a: Compared, b: Compared) -> Response:
    context = visitor.study(name)
    history = answers.study_history(visitor, context)
    pair = [_standing(context, history, number) for number in (a, b)]
    return page(visitor.request, "compare.html", context, pair=pair, live=performance(context).live)


@router.get("/versions/{number}")
def version(visitor: Viewer, name: str, number: Number) -> Response:
    context = visitor.study(name)
    history = answers.study_history(visitor, context)
    return page(
        visitor.request,
        "version.html",
        context,
        standing=_standing(context, history, number),
        champion=history.champion,
        events=[event for event in reversed(history.events) if event.version == number],
        approvals=context.study.gate.approvals,
        links=Links.of(visitor),
    )


@router.get("/versions/{number}/reports/{verdict}")
def report(visitor: Viewer, name: str, number: Number, verdict: Number) -> Response:
    """The report as it was written, under what has become of its version since."""
    context = visitor.study(name)
    standing = _standing(context, answers.study_history(visitor, context), number)
    found = next((each for each in standing.verdicts if each.id == verdict), None)
    if found is None or not (file := context.home.reports / found.report).is_file():
        raise HTTPException(404, "This report is not in the home. MLflow has a copy of each.")
    banner = TEMPLATES.get_template("report_banner.html").render(
        standing=standing, verdict=found, name=name
    )
    html = re.sub("<body[^>]*>", lambda tag: tag[0] + banner, file.read_text("utf-8"), count=1)
    return HTMLResponse(html, headers={"Content-Security-Policy": _REPORT_POLICY})


@router.post("/versions/{number}/promote")
def promote(
    visitor: Approver,
    name: str,
    number: Number,
    reason: Reason = "",
    override: Annotated[bool, Form()] = False,
) -> Response:
    context, address = visitor.study(name), f"/studies/{name}/versions/{number}"
    result = visitor.console.acting.call(answers.promote, context, number, reason, override)
    if result.promoted:
        return then(visitor, address, f"Version {number} is now the champion.")
    if result.awaiting_approval:
        text = "Your approval is recorded. Another approver must agree before it is promoted."
        return then(visitor, address, text, "news")
    return then(visitor, address, f"Not promoted. {result.refusal}", "bad")


@router.post("/versions/{number}/rollback")
def roll_back(visitor: Approver, name: str, number: Number, reason: Reason = "") -> Response:
    result = visitor.console.acting.call(answers.roll_back, visitor.study(name), number, reason)
    then_on = (
        f"Version {result.champion} is the champion, and scores its cases again at the next run."
        if result.champion
        else "There is no champion, so nothing is scored."
    )
    text = " ".join([f"Version {number} is withdrawn.", then_on, *result.notes])
    return then(visitor, f"/studies/{name}/versions/{number}", text, "news")


def _standing(context: StudyContext, history: History, number: int) -> Standing:
    answers.require_version(context, number)
    version = next(each for each in history.versions if each.version == number)
    with context.read() as tx:
        verdicts, deciding = all_verdicts(tx, number), deciding_verdict(tx, number)
        approved, against = approvers(tx, number), objection(tx, number)
    served = context.promotions().promotion_of(number) is not None
    notice = _notice(version, against, served=served, approved=bool(approved))
    return Standing(version, notice, deciding, list(reversed(verdicts)), approved, against)


def _notice(version: Version, against: str | None, *, served: bool, approved: bool) -> Notice:
    if version.role == "withdrawn":
        return Notice("bad", "Withdrawn", "It was rolled back for good. Do not rely on its risks.")
    if version.role == "champion":
        if not against:
            return Notice("good", "Champion", "It scores this study's cases.")
        why = f"{against} {version.override or ''}"
        return Notice("warn", "Champion, without a pass", f"It scores this study's cases. {why}")
    if approved:
        return Notice("news", "Awaiting a second approver", "It scores nothing until then.")
    if version.role == "challenger":
        return Notice("news", "Challenger", "It passed the gate, and awaits a decision.")
    if against and version.verdict is Verdict.INSUFFICIENT:
        return Notice("warn", "Too little evidence", f"It is not in use. {against}")
    if against:
        return Notice("bad", "Barred by the gate", f"It is not in use. {against}")
    if served:
        return Notice("idle", "Former champion", "Another version has taken its place.")
    return Notice("idle", "Not in use", "It passed the gate, and a later version came after it.")

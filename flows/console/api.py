"""The console as JSON, for a bearer token from `thyroflow users token NAME`."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field, FiniteFloat

from thyroflow.flows.commands import case as case_commands
from thyroflow.flows.commands import deployed_runs
from thyroflow.flows.commands.case import CaseView
from thyroflow.flows.commands.deployed_runs import Run, RunLog
from thyroflow.flows.commands.history import History
from thyroflow.flows.commands.performance import Performance, performance
from thyroflow.flows.commands.worklist import CaseScore, Selection, Worklist, worklist
from thyroflow.flows.console import answers
from thyroflow.flows.console.access import ApiApprover, ApiReviewer, ApiViewer
from thyroflow.flows.console.answers import TEXT, Number, StudyState
from thyroflow.flows.results import Result
from thyroflow.flows.results.versions import Promoted, RolledBack
from thyroflow.registry.audit import audit_trail
from thyroflow.tasks.report.sections import Section

Text = Annotated[str, Field(max_length=2000, pattern=TEXT)]
Edge = Annotated[int, Field(ge=0, le=100_000)]


class Problem(BaseModel):
    detail: str


class Search(BaseModel, extra="forbid"):
    search: Text
    """The start of a case's or a patient's ID."""


class NewCase(BaseModel, extra="forbid"):
    cells: dict[Text, Text | FiniteFloat | None] = Field(min_length=1, max_length=5000)
    """One row of a table, by header. Files are full paths in the inbox or under `data_roots`."""


class NewBox(BaseModel, extra="forbid"):
    xmin: Edge
    ymin: Edge
    xmax: Edge
    ymax: Edge


class NewDiagnosis(BaseModel, extra="forbid"):
    label: Text


class Reason(BaseModel, extra="forbid"):
    reason: Text


class Promotion(Reason):
    override: bool = False


class Recorded(Result):
    at: datetime
    user: str
    action: str
    study: str | None
    case_id: str | None
    detail: str


router = APIRouter(prefix="/api", responses={"4XX": {"model": Problem}})


@router.get("/openapi.json")
def openapi(visitor: ApiViewer) -> dict[str, Any]:
    """This API as an OpenAPI document."""
    document: dict[str, Any] = visitor.request.app.openapi()
    return document


@router.get("/studies")
def studies(visitor: ApiViewer) -> list[StudyState]:
    """Each study's state, champion, and last and next run."""
    names = visitor.console.ledger.studies()
    return [answers.study_state(visitor, visitor.study(name)) for name in names]


@router.get("/studies/{name}")
def study(visitor: ApiViewer, name: str) -> StudyState:
    """One study's state."""
    return answers.study_state(visitor, visitor.study(name))


@router.get("/studies/{name}/cases")
def cases(visitor: ApiReviewer, name: str, selection: Annotated[Selection, Query()]) -> Worklist:
    """A page of 50 cases, each with its present score. For reviewers."""
    return worklist(visitor.study(name), selection)


@router.post("/studies/{name}/cases")
def score_case(visitor: ApiReviewer, name: str, body: NewCase) -> CaseScore:
    """Score one case with the champion, and keep the score. For reviewers."""
    return visitor.console.acting.call(case_commands.score_case, visitor.study(name), body.cells)


@router.post("/studies/{name}/search")
def search(visitor: ApiReviewer, name: str, body: Search) -> Worklist:
    """Find cases by ID. It is posted, so that no ID stands in an address. For reviewers."""
    return worklist(visitor.study(name), Selection(), body.search)


@router.get("/studies/{name}/cases/{number}")
def case(visitor: ApiReviewer, name: str, number: Number) -> CaseView:
    """A case, by the `id` of any of its scores. For reviewers."""
    return case_commands.view_case(visitor.study(name), number)


@router.get("/studies/{name}/cases/{number}/explanation")
def explanation(visitor: ApiReviewer, name: str, number: Number) -> list[Section]:
    """Why the case has its present risk. For reviewers."""
    context = visitor.study(name)
    present = case_commands.view_case(context, number).score.id
    return list(
        visitor.console.looking.call(case_commands.case_evidence, context, present).sections
    )


@router.post("/studies/{name}/cases/{number}/confirm", status_code=204)
def confirm(visitor: ApiReviewer, name: str, number: Number) -> None:
    """Confirm the outline of the case's present score. For reviewers."""
    case_commands.confirm_outline(visitor.study(name), number)


@router.post("/studies/{name}/cases/{number}/box", status_code=202)
def redraw(visitor: ApiReviewer, name: str, number: Number, body: NewBox) -> Run:
    """Give the nodule a new box, and start the run that scores it. For reviewers."""
    box = body.xmin, body.ymin, body.xmax, body.ymax
    return visitor.console.acting.call(case_commands.redraw_box, visitor.study(name), number, box)


@router.post("/studies/{name}/cases/{number}/diagnosis", status_code=204)
def diagnose(visitor: ApiReviewer, name: str, number: Number, body: NewDiagnosis) -> None:
    """Record or correct the diagnosis, as one of the case's `labels`. For reviewers."""
    case_commands.record_diagnosis(visitor.study(name), number, body.label)


@router.get("/studies/{name}/versions")
def versions(visitor: ApiViewer, name: str) -> History:
    """Every version, verdict, decision and alert."""
    return answers.study_history(visitor, visitor.study(name))


@router.get("/studies/{name}/performance")
def live_performance(visitor: ApiViewer, name: str) -> Performance:
    """Each version's live performance, and the champion's drift."""
    return performance(visitor.study(name))


@router.post("/studies/{name}/versions/{number}/promote")
def promote(visitor: ApiApprover, name: str, number: Number, body: Promotion) -> Promoted:
    """Promote a version, or give one of the approvals that it needs. For approvers."""
    context = visitor.study(name)
    answers.require_version(context, number)
    return visitor.console.acting.call(answers.promote, context, number, body.reason, body.override)


@router.post("/studies/{name}/versions/{number}/rollback")
def roll_back(visitor: ApiApprover, name: str, number: Number, body: Reason) -> RolledBack:
    """Withdraw the champion for good. For approvers."""
    context = visitor.study(name)
    answers.require_version(context, number)
    return visitor.console.acting.call(answers.roll_back, context, number, body.reason)


@router.get("/studies/{name}/runs")
def runs(visitor: ApiViewer, name: str) -> list[Run]:
    """The latest runs in Prefect."""
    return visitor.console.looking.call(deployed_runs.recent_runs, visitor.study(name))


@router.get("/studies/{name}/runs/{run}")
def run(visitor: ApiViewer, name: str, run: UUID) -> RunLog:
    """A run's state and log."""
    if found := visitor.console.looking.call(deployed_runs.run_log, visitor.study(name), run):
        return found
    raise HTTPException(404, f"{name} has no such run.")


@router.post("/studies/{name}/runs/score", status_code=202)
def start_scoring(visitor: ApiReviewer, name: str) -> Run:
    """Score the inbox now. For reviewers."""
    return visitor.console.acting.call(deployed_runs.start, visitor.study(name), "score")


@router.post("/studies/{name}/runs/train", status_code=202)
def start_training(visitor: ApiApprover, name: str) -> Run:
    """Train a new version, without promoting it. For approvers."""
    return visitor.console.acting.call(deployed_runs.start, visitor.study(name), "train")


@router.get("/audit")
def audit(
    visitor: ApiApprover, page: Annotated[int, Query(ge=1, le=100_000)] = 1
) -> list[Recorded]:
    """The audit trail, newest first, 100 entries a page. For approvers."""
    entries = audit_trail(visitor.console.ledger, user=None, skip=100 * (page - 1), limit=100)
    return [
        Recorded(
            at=e.at, user=e.user, action=e.action, study=e.study, case_id=case, detail=e.detail
        )
        for e, case in entries
    ]

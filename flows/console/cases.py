"""The worklist and a case. A number stands for the case in addresses, and a search is posted."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Response

from thyroflow.flows.commands import case as commands
from thyroflow.flows.commands.deployed_runs import start
from thyroflow.flows.commands.worklist import Selection, worklist, worklist_csv
from thyroflow.flows.console.access import Reviewer
from thyroflow.flows.console.answers import TEXT, Number
from thyroflow.flows.console.rendering import page, then
from thyroflow.infra.errors import ServiceError
from thyroflow.tasks.core.errors import DamagedError, InputError

router = APIRouter(prefix="/studies/{name}")
Edge = Annotated[int, Form(ge=0, le=100_000)]


@router.get("/cases")
def cases(visitor: Reviewer, name: str, selection: Annotated[Selection, Query()]) -> Response:
    context = visitor.study(name)
    found = worklist(context, selection)
    return page(visitor.request, "cases.html", context, found=found, selection=selection, search="")


@router.post("/cases")
def search(
    visitor: Reviewer, name: str, search: Annotated[str, Form(max_length=200, pattern=TEXT)] = ""
) -> Response:
    context, selection = visitor.study(name), Selection()
    values = {"found": worklist(context, selection, search), "search": search.strip()}
    return page(visitor.request, "cases.html", context, status=200, selection=selection, **values)


@router.get("/cases.csv")
def download(visitor: Reviewer, name: str, selection: Annotated[Selection, Query()]) -> Response:
    context = visitor.study(name)
    saved_as = {"Content-Disposition": f'attachment; filename="{context.name}-cases.csv"'}
    text = worklist_csv(context, selection)
    return Response(text.encode("utf-8-sig"), media_type="text/csv", headers=saved_as)


@router.get("/cases/{number}")
def case(visitor: Reviewer, name: str, number: Number, whole: bool = False) -> Response:
    """The score comes at once, and the page then asks for itself `whole`, which takes seconds."""
    context, evidence, problem = visitor.study(name), None, None
    view = commands.view_case(context, number)
    if whole:
        try:
            evidence = visitor.console.looking.call(commands.case_evidence, context, view.score.id)
        except (ServiceError, DamagedError, InputError) as error:
            problem = str(error)
    return page(
        visitor.request, "case.html", context, view=view, evidence=evidence, problem=problem
    )


@router.post("/cases/{number}/confirm")
def confirm(visitor: Reviewer, name: str, number: Number) -> Response:
    context = visitor.study(name)
    if commands.confirm_outline(context, number):
        visitor.console.acting.call(start, context, "score")
    return then(visitor, f"/studies/{name}/cases/{number}", "You have confirmed the outline.")


@router.post("/cases/{number}/box")
def redraw(
    visitor: Reviewer, name: str, number: Number, xmin: Edge, ymin: Edge, xmax: Edge, ymax: Edge
) -> Response:
    box = xmin, ymin, xmax, ymax
    visitor.console.acting.call(commands.redraw_box, visitor.study(name), number, box)
    return then(visitor, f"/studies/{name}/cases/{number}", "Your box is saved.")


@router.post("/cases/{number}/diagnosis")
def diagnose(
    visitor: Reviewer, name: str, number: Number, label: Annotated[str, Form(pattern=TEXT)]
) -> Response:
    commands.record_diagnosis(visitor.study(name), number, label)
    return then(visitor, f"/studies/{name}/cases/{number}", "The diagnosis is recorded.")

"""Starting a run, and following it."""

from uuid import UUID

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from thyroflow.flows.commands.deployed_runs import Work, recent_runs, run_log, start
from thyroflow.flows.console.access import Approver, Reviewer, Viewer, Visitor
from thyroflow.flows.console.answers import Links
from thyroflow.flows.console.rendering import page

router = APIRouter(prefix="/studies/{name}/runs")


@router.get("")
def runs(visitor: Viewer, name: str) -> Response:
    context = visitor.study(name)
    return page(
        visitor.request,
        "runs.html",
        context,
        runs=visitor.console.looking.call(recent_runs, context),
        links=Links.of(visitor),
        champion=context.promotions().champion,
        retired=context.retired,
    )


@router.get("/{run}")
def run(visitor: Viewer, name: str, run: UUID) -> Response:
    context = visitor.study(name)
    found = visitor.console.looking.call(run_log, context, run)
    if found is None:
        raise HTTPException(404, f"{name} has no such run.")
    return page(visitor.request, "run.html", context, run=found, links=Links.of(visitor))


@router.post("/score")
def score(visitor: Reviewer, name: str) -> Response:
    return _started(visitor, name, "score")


@router.post("/train")
def train(visitor: Approver, name: str) -> Response:
    return _started(visitor, name, "train")


def _started(visitor: Visitor, name: str, work: Work) -> Response:
    started = visitor.console.acting.call(start, visitor.study(name), work)
    return RedirectResponse(f"/studies/{name}/runs/{started.id}", 303)

"""The list of studies, and a study's overview, performance and history."""

from fastapi import APIRouter, Response

from thyroflow.flows.commands.performance import nights, performance_sections
from thyroflow.flows.commands.worklist import cases_without_risk, zone_or_utc
from thyroflow.flows.console.access import Viewer
from thyroflow.flows.console.answers import study_history, study_state
from thyroflow.flows.console.notices import alert_notice
from thyroflow.flows.console.rendering import page
from thyroflow.registry.alerts import all_alerts

router = APIRouter()
_NIGHTS_SHOWN = 14


@router.get("/")
def studies(visitor: Viewer) -> Response:
    contexts = [visitor.study(name) for name in visitor.console.ledger.studies()]
    rows = [(study_state(visitor, c), cases_without_risk(c), zone_or_utc(c)) for c in contexts]
    return page(visitor.request, "studies.html", rows=rows)


@router.get("/studies/{name}")
def overview(visitor: Viewer, name: str) -> Response:
    context = visitor.study(name)
    return page(
        visitor.request,
        "overview.html",
        context,
        state=study_state(visitor, context),
        without_risk=cases_without_risk(context),
        nights=nights(context)[:_NIGHTS_SHOWN],
    )


@router.get("/studies/{name}/performance")
def performance(visitor: Viewer, name: str) -> Response:
    context = visitor.study(name)
    sections = visitor.console.looking.call(performance_sections, context)
    return page(visitor.request, "performance.html", context, sections=sections)


@router.get("/studies/{name}/history")
def history(visitor: Viewer, name: str) -> Response:
    context = visitor.study(name)
    events = [event for event in study_history(visitor, context).events if event.kind != "alert"]
    with context.read() as tx:
        alerts = [(alert_notice(a.kind, a.message, a.at), a.closed) for a in all_alerts(tx)]
    return page(visitor.request, "history.html", context, events=events[::-1], alerts=alerts[::-1])

"""Templates. All text is escaped, and every time is shown in its study's zone."""

import base64
import io
from datetime import date, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from PIL import Image

from thyroflow.flows.commands.worklist import zone_or_utc
from thyroflow.flows.console.access import Visitor, csrf_form
from thyroflow.flows.context import StudyContext
from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.report.page import render


def page(
    request: Request,
    template: str,
    study: StudyContext | None = None,
    *,
    status: int = 200,
    **values: Any,
) -> HTMLResponse:
    html = TEMPLATES.get_template(template).render(
        values,
        visitor=getattr(request.state, "visitor", None),
        path=request.url.path,
        study=study,
        base=study and f"/studies/{study.name}",
        zone=study and zone_or_utc(study),
        csrf=csrf_form(request).csrf_token.current_token,
        told=request.session.pop("told", None) if "told" in request.session else None,
    )
    return HTMLResponse(html, status)


def then(visitor: Visitor, address: str, text: str, tone: str = "good") -> RedirectResponse:
    """Go on to a page that says `text`. That travels in the cookie, so it names no patient."""
    visitor.request.session["told"] = {"text": text[:1500], "tone": tone}
    return RedirectResponse(address, 303)


@pass_context
def _when(context: Context, moment: datetime, zone: Any = None) -> str:
    local = moment.astimezone(zone or context.get("zone"))
    return f"{_day(local)}, {local:%H:%M}"


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _percent(risk: float, beside: float | None = None) -> str:
    """With as many decimals as tell it from `beside`, and never rounded to certainty."""
    if not 0.001 <= risk <= 0.999:
        return "<0.1%" if risk < 0.5 else ">99.9%"
    digits = 0 if 0.01 <= risk <= 0.99 else 1
    while (
        beside not in (None, risk) and digits < 6 and f"{risk:.{digits}%}" == f"{beside:.{digits}%}"
    ):
        digits += 1
    return f"{risk:.{digits}%}"


def _png(picture: bytes | Overlay) -> str:
    if isinstance(picture, Overlay):
        content = io.BytesIO()
        Image.fromarray(picture.pixels).save(content, "PNG", compress_level=1)
        picture = content.getvalue()
    return f"data:image/png;base64,{base64.b64encode(picture).decode()}"


def _query(selection: Any, **changes: Any) -> str:
    wanted = selection.model_copy(update={"page": 1} | changes).model_dump(exclude_defaults=True)
    return f"?{urlencode(wanted)}" if wanted else ""


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    sections=lambda sections: Markup(render("sections.html", "", "", sections)),
    when=_when,
    day=_day,
    percent=_percent,
    png=_png,
    query=_query,
    shown=format,
    words=lambda code: str(code).replace("_", " "),
)

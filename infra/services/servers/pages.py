"""The reports and the studies' pages in the working folder, read-only."""

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from thyroflow.infra.services.servers import web

if __name__ == "__main__":
    web.serve(web.protected(Starlette(routes=[Mount("/", StaticFiles(directory=".", html=True))])))

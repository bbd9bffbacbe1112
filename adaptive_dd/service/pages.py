"""The files of the page and of the API's description."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import Response

from adaptive_dd.export.markup import STYLE

_STATIC = Path(__file__).parent / "static"
_MEDIA = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
PAGES = {
    "/": _STATIC / "page.html",
    "/docs": _STATIC / "docs.html",
    "/mlflow": _STATIC / "mlflow.html",
    **{f"/{file.name}": file for file in (STYLE, *_STATIC.glob("*.js"), *_STATIC.glob("*.css"))},
}


def add_pages(app: FastAPI) -> None:
    async def page(request: Request) -> Response:
        file = PAGES[request.url.path]
        return Response(file.read_bytes(), media_type=_MEDIA[file.suffix])

    for route in PAGES:
        app.add_api_route(route, page, include_in_schema=False)

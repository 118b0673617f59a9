"""The style sheet, scripts and icon. Each is compressed once, and a browser keeps it for good."""

import gzip
import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Request, Response

from assay.factory.reports import templating

router = APIRouter()
PLOTLY = "plotly.js"
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def _own(name: str) -> str:
    return (files("assay.factory.web.pages") / "static" / name).read_text("utf-8")


def _plotly() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")


_TEXTS: dict[str, Callable[[], str]] = {
    "site.css": lambda: templating.asset("report.css") + _own("site.css") + _own("code.css"),
    "live.js": lambda: _own("live.js"),
    "editor.js": lambda: _own("editor.js"),
    "icon.svg": lambda: _own("icon.svg"),
    "charts.js": lambda: templating.asset("charts.js"),
    PLOTLY: _plotly,
}


@cache
def url(name: str) -> str:
    """It changes with the content."""
    text = version("plotly") if name == PLOTLY else _TEXTS[name]()
    return f"/static/{name}?v={hashlib.sha256(text.encode()).hexdigest()[:12]}"


@cache
def unwanted_styles() -> list[str]:
    """Unless a page has these ids, plotly adds its styles for maps, which the policy forbids."""
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', _plotly())


@cache
def _body(name: str, compressed: bool) -> bytes:
    data = _TEXTS[name]().encode()
    return gzip.compress(data, 6) if compressed else data


@router.get("/static/{name}")
def static(request: Request, name: str) -> Response:
    if name not in _TEXTS:
        raise HTTPException(404, "There is no such file.")
    compressed = takes_gzip(request)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    headers |= {"Content-Encoding": "gzip"} if compressed else {}
    return Response(_body(name, compressed), 200, headers, _TYPES[name.rpartition(".")[2]])


def takes_gzip(request: Request) -> bool:
    return "gzip" in request.headers.get("accept-encoding", "").replace(" ", "").split(",")

"""Write a report as one HTML file, which asks no host for anything."""

import base64
import hashlib
import math
from calendar import month_abbr
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from assay.factory.reports import charts, curves
from assay.factory.reports.subjects import Subject
from assay.factory.scoring import figures
from assay.factory.scoring.forward import e_text
from assay.sandbox.bars import interval_name, iso


def render(subject: Subject) -> str:
    environment = Environment(
        loader=PackageLoader("assay.factory.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "gain": _gain,
        "share": "{:.1%}".format,
        "fixed": "{:,.2f}".format,
        "count": "{:,}".format,
        "day": lambda time: iso(time)[:10],
        "interval": interval_name,
        "e_text": e_text,
        "shade": _shade,
    }
    drawing = (files("assay.factory.reports") / "templates" / "charts.js").read_text("utf-8")
    scripts = [get_plotlyjs(), drawing]
    return environment.get_template("report.html").render(
        subject=subject,
        figures=figures.figures,
        charts=charts,
        curves=curves,
        months=month_abbr[1:],
        scripts=scripts,
        script_hashes=[
            base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts
        ],
    )


def _gain(value: float) -> str:
    return f"{value:+,.1%}" if value < 1e5 else f"\N{MULTIPLICATION SIGN}{1 + value:.2g}"


def _shade(value: float | None, full: float) -> str:
    """The class of a cell: a gain or a loss, in four depths up to `full`."""
    if not value:
        return ""
    return f"{'up' if value > 0 else 'down'}{min(math.ceil(4 * abs(value) / full), 4)}"

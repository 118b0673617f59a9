"""The Jinja environment that the stand-alone report and the server's pages share."""

import math
import re
from calendar import month_abbr
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from assay.factory.reports import charts, curves
from assay.factory.scoring import figures
from assay.factory.scoring.forward import e_text
from assay.sandbox.bars import interval_name, iso

_PACKAGE = "assay.factory.reports"
_HEADING = re.compile(r"([A-Z][A-Z ]{2,40}): (.*)", re.DOTALL)


def environment(*packages: str) -> Environment:
    """It finds the report's templates, and those of these packages."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, _PACKAGE)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    made.filters |= {
        "gain": _gain,
        "share": "{:.1%}".format,
        "fixed": "{:z,.2f}".format,
        "count": "{:,}".format,
        "day": lambda time: iso(time)[:10],
        "interval": interval_name,
        "e_text": e_text,
        "shade": _shade,
        "paragraphs": paragraphs,
    }
    made.globals |= {
        "figures": figures.figures,
        "charts": charts,
        "curves": curves,
        "months": month_abbr[1:],
    }
    return made


def asset(name: str) -> str:
    """The report's style sheet or script."""
    return (files(_PACKAGE) / "templates" / name).read_text("utf-8")


def paragraphs(post_mortem: str) -> list[tuple[str, str]]:
    """Each with its heading, or with none. Any text will do: it may come from a chain."""
    found = ((_HEADING.fullmatch(one), one) for one in post_mortem.split("\n\n"))
    return [(parts[1], parts[2]) if parts else ("", whole) for parts, whole in found]


def _gain(value: float) -> str:
    return f"{value:+z,.1%}" if value < 1e5 else f"\N{MULTIPLICATION SIGN}{1 + value:.2g}"


def _shade(value: float | None, full: float) -> str:
    """The class of a cell: a gain or a loss, in four depths up to `full`."""
    if not value:
        return ""
    return f"{'up' if value > 0 else 'down'}{min(math.ceil(4 * abs(value) / full), 4)}"

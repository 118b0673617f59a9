"""Write a report as one HTML file, which asks no host for anything."""

import base64
import hashlib

from plotly.offline import get_plotlyjs

from assay.factory.reports import templating
from assay.factory.reports.subjects import Subject


def render(subject: Subject) -> str:
    scripts = [get_plotlyjs(), templating.asset("charts.js")]
    template = templating.environment().get_template("report.html")
    return template.render(
        subject=subject,
        scripts=scripts,
        script_hashes=[
            base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts
        ],
    )

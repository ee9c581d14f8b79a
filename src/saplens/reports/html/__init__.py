"""Renders a report as one HTML file, and a page or a sheet as a view for notebooks.

The summary is plain HTML, so that it also shows in a mail's preview. The script draws every other
view from the report's sheets, which the file holds as JSON.
"""

import gzip
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from saplens.errors import SaplensError
from saplens.reports.assessment import TONES, day
from saplens.reports.files import replacing
from saplens.reports.html.data import displayed, report_json
from saplens.reports.sheets import Page, Section, Sheet
from saplens.store.runs import gc_paused
from saplens.version import __version__
from saplens.wording import counted

if TYPE_CHECKING:
    from saplens.reports.profile import ProfileReport

SCRIPTS = ("elements", "sheets", "grid", "items", "diagram", "views", "search", "app")
MOST_PLAIN_BYTES = 2_000_000  # larger data is compressed; smaller stays open to grep and scanners
NOTEBOOK_ROWS = 10
TREND_WIDTH, TREND_HEIGHT, TREND_MARGIN = 160, 36, 4
LEAST_TREND_SPAN = 0.01  # or noise would look like a fall


@gc_paused()
def write_html(report: "ProfileReport", path: Path) -> Path:
    """Write a run's report, which appears whole or not at all."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise SaplensError(f"The report's name must end in .html, which {path} does not.")
    content = render(report)
    with replacing(path) as file:
        file.write(content)
    return path


def render(report: "ProfileReport") -> bytes:
    style, script = _asset("report.css"), "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    data = report_json(report)
    if is_compressed := len(data) > MOST_PLAIN_BYTES:
        data = b64encode(gzip.compress(data, compresslevel=1, mtime=0))
    else:
        data = data.replace(b"<", rb"\u003c")  # so that no text can end the element
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)};"
        " img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    template = _templates().get_template("report.html")
    page = template.render(
        report=replace(report, sheets=(), history=()),  # Jinja would keep them alive, in a cycle
        summary=report.assessment,
        tables_by_tone=Counter(table.tone.name.lower() for table in report.assessment.tables),
        style=style,
        script=script,
        policy=policy,
        data=data.decode(),
        is_compressed=is_compressed,
    )
    return page.encode(errors="replace")


def notebook_view(content: Page | Sheet) -> str:
    """Without a script, which a notebook that is not trusted would drop."""
    sections = (
        content.sections
        if isinstance(content, Page)
        else [Section("", content.columns, content.rows)]
    )
    template = _templates().get_template("notebook.html")
    return template.render(page=content, sections=sections, most=NOTEBOOK_ROWS)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(day=day, counted=counted, displayed=displayed, trend=_trend_points)
    templates.globals.update(version=__version__, tones=TONES, link=_link)
    return templates


def _asset(name: str) -> str:
    return (files(__name__) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _link(*parts: str) -> str:
    return "#/" + "/".join(quote(part, safe="", errors="replace") for part in parts if part)


def _trend_points(shares: Sequence[float | None]) -> list[tuple[float, float]]:
    known = {place: share for place, share in enumerate(shares) if share is not None}
    top, bottom = max(known.values()), min(known.values())
    span = max(top - bottom, LEAST_TREND_SPAN)
    step = (TREND_WIDTH - 2 * TREND_MARGIN) / max(len(shares) - 1, 1)
    scale = (TREND_HEIGHT - 2 * TREND_MARGIN) / span
    return [
        (
            round(TREND_MARGIN + place * step, 1),
            round(TREND_HEIGHT / 2 + ((top + bottom) / 2 - share) * scale, 1),
        )
        for place, share in known.items()
    ]

"""`gensweep report`: one self-contained HTML page, with its tables and figures as files beside it."""

import base64
import warnings
from pathlib import Path

import jinja2
import matplotlib

from gensweep.report import scores
from gensweep.report.answer import all_settings, answer
from gensweep.report.curves import curves
from gensweep.report.laws import laws
from gensweep.report.parts import MOST_ROWS, STYLE, Section, Table
from gensweep.report.recommendation import recommendation
from gensweep.report.results import Results
from gensweep.report.samples import samples


def _sections(results: Results) -> list[Section]:
    if results.sweep.selection.exists():
        return recommendation(results)
    if results.ok.empty:
        return [scores.reliability(results)]
    makers = [answer, laws, curves, samples, scores.by_size, scores.by_rate, scores.reliability, all_settings]
    return [section for make in makers if (section := make(results)).items or section.text]


def write_report(folder: Path) -> Path:
    results = Results(folder)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Tight layout")
        sections = _sections(results)
    counts = [f"{n:,} {status}" for status, n in results.all["status"].value_counts().items()]
    counts += [f"{len(results.stopped):,} stopped after a short trial"] * bool(results.stopped)
    if unfinished := results.asked - len(results.all) - len(results.stopped):
        counts.append(f"{unfinished:,} not finished yet")
    if results.sweep.selection.exists():
        counts = []  # A study's report opens with its verdict.
    templates = jinja2.Environment(loader=jinja2.PackageLoader("gensweep.report", "."), autoescape=True)
    templates.filters["base64"] = lambda png: base64.b64encode(png).decode()
    templates.tests["table"] = lambda item: isinstance(item, Table)
    page = templates.get_template("page.html").render(
        name=folder.resolve().name, counts=counts, sections=sections, most_rows=MOST_ROWS
    )
    parts = {name: content for section in sections for item in section.items for name, content in item.files().items()}
    return results.sweep.write_report(page, parts)

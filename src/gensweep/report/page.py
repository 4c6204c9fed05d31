"""`gensweep report`: one self-contained HTML page, with its tables and figures as files beside it."""

import base64
import warnings
from pathlib import Path

import jinja2
import matplotlib

from gensweep.report import scores
from gensweep.report.laws import laws
from gensweep.report.parts import STYLE, Section, Table
from gensweep.report.recommendation import recommendation
from gensweep.report.results import Results
from gensweep.report.samples import samples


def _sections(results: Results) -> list[Section]:
    if results.sweep.selection.exists():
        return recommendation(results)
    if results.ok.empty:
        return [scores.reliability(results)]
    makers = [scores.picks, laws, scores.by_size, scores.by_rate, samples, scores.reliability]
    if "p_ks" in results.ok and results.ok["p_ks"].notna().all():
        makers = [laws, scores.reliability, scores.picks, scores.by_size, scores.by_rate]
    return [section for make in makers if (section := make(results)).items]


def write_report(folder: Path) -> Path:
    results = Results(folder)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Tight layout")
        sections = _sections(results)
    counts = [f"{n:,} {status}" for status, n in results.all["status"].value_counts().items()]
    if results.asked > len(results.all):
        counts.append(f"{results.asked - len(results.all):,} not finished yet")
    if results.sweep.selection.exists():
        counts = []  # A study's report opens with its verdict.
    templates = jinja2.Environment(loader=jinja2.PackageLoader("gensweep.report", "."), autoescape=True)
    templates.filters["base64"] = lambda png: base64.b64encode(png).decode()
    templates.tests["table"] = lambda item: isinstance(item, Table)
    page = templates.get_template("page.html").render(name=folder.resolve().name, counts=counts, sections=sections)
    parts = {name: content for section in sections for item in section.items for name, content in item.files().items()}
    return results.sweep.write_report(page, parts)

"""Folders of format 1, which have no receipts."""

import csv
import html
import re
from pathlib import Path

from gensweep.store.records import LEADING, RECORD, RUN_FILES, SCORES, Damaged, Record, read_json


def _json_with(path: Path, *keys: str) -> Record:
    try:
        content = read_json(path)
    except (Damaged, OSError):
        return {}
    return content if set(keys) <= content.keys() else {}


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _results_are_ours(folder: Path, manifest: Record) -> bool:
    """They hold the manifest's runs, and no column but those of the runs' records."""
    header, *rows = list(csv.reader(_text(folder / "results.csv").splitlines())) or [[]]
    runs = [f"runs/{name}" for name in manifest["runs"]]
    known = {"run", "status", "data", "diagnosis", *LEADING, *SCORES, *manifest["settings"]}
    for run in runs:
        if not known.issuperset(header):
            known.update(_json_with(folder / run / RECORD).get("scores", ()))
    return header[:2] == ["run", "status"] and known.issuperset(header) and {*runs} >= {row[0] for row in rows if row}


def recognised_files(folder: Path) -> set[str]:
    """The files with plain names that show by their content that gensweep wrote them. None if it is no sweep."""
    if not (manifest := _json_with(folder / "sweep.json", "settings", "runs")):
        return set()
    names = {"sweep.json"}
    if _results_are_ours(folder, manifest):
        names.add("results.csv")
    if "· gensweep</title>" in (page := _text(folder / "report.html")):
        titles = (html.unescape(title).lower() for title in re.findall(r"<h3>(.*?)</h3>", page))
        slugs = [re.sub(r"[^a-z0-9]+", "-", title).strip("-")[:80] for title in titles]
        names |= {"report.html", *(f"report/{slug}.{kind}" for slug in slugs for kind in ("csv", "tex", "png"))}
    if selection := _json_with(folder / "selection.json", "best", "tied"):
        names.add("selection.json")
        for name in RUN_FILES:
            copy, original = folder / "best" / name, folder / "runs" / selection["best"] / name
            if copy.is_file() and original.is_file() and copy.read_bytes() == original.read_bytes():
                names.add(f"best/{name}")
    return {name for name in names if (folder / name).is_file()}

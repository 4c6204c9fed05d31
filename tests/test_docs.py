"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


def test_the_examples_of_extending_train_report_and_sample(tmp_path):
    def gensweep(*words):
        return subprocess.run([sys.executable, "-Pm", "gensweep", *words], cwd=tmp_path, capture_output=True, text=True)

    command, *blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(), re.DOTALL)
    for block in blocks:
        path = tmp_path / re.findall(r"^# (\S+\.(?:py|yaml))$", block, re.MULTILINE)[0]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
    assert gensweep(*shlex.split(command)[1:], "hydra.sweep.dir=out").stderr == ""
    rows = pd.read_csv(tmp_path / "out" / "results.csv", index_col="model")
    assert rows.status.to_dict() == {"hinge": "ok", "laplace": "ok"}
    assert rows.spread_ratio["laplace"] == pytest.approx(1.3, abs=0.3)

    run = f"out/{rows.run['laplace']}"
    assert "--import laplace" in gensweep("sample", run).stderr
    assert len(gensweep("sample", run, "-n", "5", "--import", "laplace").stdout.splitlines()) == 6
    assert gensweep("report", "out", "--import", "laplace").returncode == 0


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

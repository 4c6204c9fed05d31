"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from gensweep.cli import main

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["docs/extending.md", "tests/fixtures/extending-0.1.0.md"])
def test_the_programs_of_this_manual_and_of_the_released_one_run(train, tmp_path, monkeypatch, capsys, page):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    for block in blocks:
        for name in re.findall(r"^# (\S+\.(?:py|yaml))$", block, re.MULTILINE):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(block)
            sys.modules.pop(name.removesuffix(".py"), None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (command,) = (block for block in blocks if "--config-dir mine" in block)
    loss, laplace = train(tmp_path / "out", *shlex.split(command)[2:])
    assert (loss["status"], laplace["status"]) == ("ok", "ok")
    assert float(laplace.get("spread_ratio") or 1 + float(laplace["spread_error"])) == pytest.approx(1.3, abs=0.3)

    del sys.modules["laplace"]
    main(["report", "out"])
    with pytest.raises(SystemExit, match="--import laplace"):
        main(["sample", f"out/{laplace['run']}"])
    main(["sample", f"out/{laplace['run']}", "-n", "5", "-o", "rows.csv", "--import", "laplace"])
    assert pd.read_csv("rows.csv").shape == (5, 2)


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

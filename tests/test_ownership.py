"""We replace and delete only what we wrote."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gensweep
from gensweep import files
from gensweep.cli import main
from gensweep.errors import InputError

SWEEP = ["-m", "model=gmm", "size=1,2", "dataset=moons"]
SELECT = ["--models", "gmm", "--workers", "2"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my own {name}")
    return {Path(name): f"my own {name}".encode() for name in names}


def refusal(command, *words):
    with pytest.raises(SystemExit) as stop:
        command(*words)
    return stop.value.code


@pytest.fixture(scope="module")
def made(train, tmp_path_factory, shop):
    """A sweep and a study, each with its report."""
    folder = tmp_path_factory.mktemp("made")
    shop[["price", "cups"]][:100].to_csv(folder / "shop.csv", index=False)
    train(folder / "sweep", *SWEEP)
    main(["report", str(folder / "sweep")])
    main(["select", str(folder / "shop.csv"), "-o", str(folder / "study"), *SELECT])
    return folder


@pytest.fixture
def work(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_folder_with_a_users_file_under_any_of_our_names_is_refused_by_every_command(train, work):
    written = {path for folder in ("sweep", "study") for path in contents(work / folder)}
    names = {path.parts[0]: path for path in written if not path.parts[0].startswith(".")}
    assert {"results.csv", "report.html", "runs", "data", "best"} < names.keys()
    for number, name in enumerate([*names.values(), "checkpoints/epoch=3.ckpt", "slurm/job.sh"]):
        planted = plant(folder := work / f"user{number}", name)
        assert "did not write" in refusal(train, folder, *SWEEP)
        assert "did not write" in refusal(train, folder, "model=gmm")
        assert "did not write" in refusal(main, ["select", "shop.csv", "-o", str(folder), *SELECT])
        assert all(refusal(main, [command, str(folder)]).startswith("Error") for command in ("report", "sample"))
        assert contents(folder) == planted


def test_a_folder_with_other_files_is_shared(train, work):
    planted = plant(work / "mine", "notes.txt", "plots/a.png", ".lock")
    assert len(train(work / "mine", *SWEEP)) == 2
    assert contents(work / "mine").items() > planted.items()


def test_files_that_a_user_adds_among_ours_are_kept(train, work):
    run = next(work.glob("sweep/runs/*")).relative_to(work)
    planted = plant(
        work,
        *(f"sweep/checkpoints/{name}" for name in ("epoch=3.ckpt", "model.safetensors", ".partial-notes")),
        *(f"sweep/{name}" for name in ("report/mine.png", "data/mine.npz", "runs/mine/events.out.tfevents.1")),
        *(f"{run}/{name}" for name in ("notes.txt", "events.out.tfevents.1.host")),
        *("study/best/synthetic.csv", "study/checkpoints/a.pt"),
    )
    (work / run / "run.json").unlink()
    assert len(train(work / "sweep", *SWEEP, "seed=0,1")) == 4
    main(["report", "sweep"])
    main(["select", "shop.csv", "-o", "study", *SELECT])
    assert contents(work).items() > planted.items()


def test_a_file_of_ours_that_a_user_has_changed_is_not_replaced(train, work):
    commands = {
        "sweep/results.csv": lambda: train(work / "sweep", *SWEEP),
        "sweep/sweep.json": lambda: train(work / "sweep", *SWEEP),
        "sweep/report.html": lambda: main(["report", "sweep"]),
        next(work.glob("sweep/report/*.csv")).relative_to(work).as_posix(): lambda: main(["report", "sweep"]),
        **dict.fromkeys(
            ("study/best/weights.safetensors", "study/selection.json", "study/report.html"),
            lambda: main(["select", "shop.csv", "-o", "study", *SELECT]),
        ),
    }
    for name, command in commands.items():
        original = (work / name).read_bytes()
        plant(work, name)
        before = contents(work)
        assert name in refusal(command)
        assert contents(work) == before
        (work / name).write_bytes(original)


def test_a_folder_copied_without_its_hidden_files_is_still_known_but_an_edit_in_it_is_kept(train, work):
    shutil.rmtree(work / "sweep" / ".gensweep")
    shutil.copytree(work / "sweep", work / "edited")
    assert len(train(work / "sweep", *SWEEP)) == 2
    main(["report", "sweep"])
    pd.read_csv("edited/results.csv").assign(remark="good").to_csv("edited/results.csv", index=False)
    assert "results.csv" in refusal(train, work / "edited", *SWEEP)


def test_the_input_is_never_the_output(work):
    (work / "u").mkdir()
    table = Path(shutil.copy("shop.csv", "u/results.csv")).read_bytes()
    assert "did not write" in refusal(main, ["select", "u/results.csv", "-o", "u", *SELECT])
    for name in ("shop.csv", "u/results.csv"):
        assert "trained on" in refusal(main, ["sample", "study/best", "-o", name])
        assert Path(name).read_bytes() == table
    plant(work, "other.csv")
    main(["sample", "study", "-n", "7", "-o", "other.csv"])
    pd.testing.assert_frame_equal(pd.read_csv("other.csv"), gensweep.load("study/best").sample(7), check_dtype=False)


def test_a_file_is_known_again_after_an_edit_or_a_move(tmp_path):
    (table := tmp_path / "a.csv").write_text("1,2")
    known = files.fingerprint(table)
    shutil.copy(table, tmp_path / "b.csv")
    table.write_text("1,2\n3,4")
    (tmp_path / "c.csv").write_text("5,6")
    assert [files.has_fingerprint(tmp_path / f"{name}.csv", known) for name in "abcd"] == [True, True, False, False]


def test_studies_and_sweeps_do_not_mix(train, work, shop):
    shop[["price", "cups"]][100:200].to_csv("second.csv", index=False)
    before = contents(work)
    assert "another table" in refusal(main, ["select", "second.csv", "-o", "study", *SELECT])
    assert "other options" in refusal(main, ["select", "shop.csv", "-o", "study", "--models", "gan"])
    assert "holds a sweep" in refusal(main, ["select", "shop.csv", "-o", "sweep", *SELECT])
    assert "holds a study" in refusal(train, work / "study", *SWEEP)
    assert contents(work) == before


def test_lost_weights_and_truncated_files_are_mended_by_a_resume(train, work):
    before, (first, second) = contents(work / "sweep"), work.glob("sweep/runs/*")
    (first / "weights.safetensors").unlink()
    for path in (second / "weights.safetensors", *work.glob("sweep/data/*")):
        path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        gensweep.load(second)
    train(work / "sweep", *SWEEP)
    mended = contents(work / "sweep")
    assert all(mended[name] == before[name] for name in before if name.suffix in (".safetensors", ".csv"))
    main(["report", "sweep"])


def test_scratch_files_of_processes_with_one_id_do_not_collide(tmp_path):
    with files.replacing(tmp_path / "a.txt") as one, files.replacing(tmp_path / "b.txt") as other:
        one.write_text("a")
        other.write_text("b")
    assert contents(tmp_path) == {Path("a.txt"): b"a", Path("b.txt"): b"b"}

import numpy as np
import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

import gensweep
from gensweep.data.dataset import Dataset
from gensweep.data.synthetic import planar
from gensweep.runs.compose import CONF, compose_jobs
from gensweep.runs.grids import expand
from gensweep.runs.plan import Shape
from gensweep.runs.settings import run_of
from gensweep.runs.sweep import load_data

DATA = planar("uniform", rows=1000)
IMAGES = Dataset(*np.zeros((3, 10, 64)), image=(8, 8))
MODELS = [path.stem for path in (CONF / "model").iterdir()]


def by_hydra(overrides, **how):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("config", overrides, **how)


def jobs_of(experiment, *more):
    sweeper = by_hydra([f"experiment={experiment}"], return_hydra_config=True).hydra.sweeper
    return expand(OverridesParser.create(), sweeper.params, sweeper.grids, [f"experiment={experiment}", *more])


@pytest.mark.parametrize(
    "choice",
    [
        f"{p.parent.name}={p.stem}"
        for g in ("recipe", "optimizer", "score", "trainer")
        for p in (CONF / g).glob("*.yaml")
    ],
)
def test_every_model_builds_with_every_choice(choice):
    for job in compose_jobs([[f"model={model}", choice] for model in MODELS]):
        assert Shape.of(run_of(job, IMAGES if job.config["scaling"] == "pixels" else DATA)).parameters > 0


def test_every_made_up_dataset_loads():
    names = [p.stem for p in (CONF / "dataset").iterdir() if "synthetic" in p.read_text()]
    datasets = [
        load_data(job.config["dataset"]).dataset for job in compose_jobs([[f"dataset={name}"] for name in names])
    ]
    assert len({dataset.fingerprint for dataset in datasets}) == 18
    assert {(len(d.train), len(d.validation), len(d.test)) for d in datasets} == {(10_000, 2000, 2000)}


@pytest.mark.parametrize("experiment", [path.stem for path in (CONF / "experiment").iterdir()])
def test_every_preset_composes_and_builds(experiment):
    jobs = jobs_of(experiment)
    for job in compose_jobs(jobs[:: len(jobs) // 9]):
        assert Shape.of(run_of(job, DATA)).parameters > 0


@pytest.mark.parametrize(("experiment", "runs"), [("thesis_2d", 5190), ("thesis_4d", 4671), ("thesis_mnist", 1038)])
def test_the_thesis_presets_have_its_grid(experiment, runs):
    jobs = jobs_of(experiment)
    assert len({tuple(job) for job in jobs}) == len(jobs) == runs
    (job,) = compose_jobs(jobs[-1:])
    assert (job.config["epochs"], job.config["score"]["k"], job.config["score"]["floored"]) == (5000, 1, False)


def test_the_command_line_picks_from_a_preset_or_replaces_its_values():
    assert len(jobs_of("thesis_2d", "model=realnvp")) == 240
    assert len(jobs_of("thesis_2d", "size=9", "dataset=moons")) == 45
    assert len(jobs_of("thesis_2d", "lr.level=0.5")) == 1730


def test_the_shortcut_composes_what_hydra_composes():
    jobs = [
        [],
        ["model=wgan", "recipe=plain", "model.latent=3", r"lr.ratio=2\:3", "seed=4"],
        ["model=wgan", "recipe=plain", "recipe.betas=[0.1,0.2]", "model.critic_steps=2", "model.schedule=linear"],
        ["model=wgan", "recipe=plain"],
        ["optimizer.eps=1e-3", "optimizer@discriminator_optimizer=sgd", "discriminator_optimizer.momentum=0.5"],
        ["dataset.seed=${seed}", "seed=3", "size=2"],
        ["experiment=simple_laws", "setup=paper", "seed=7", "model.generator=[3,3]"],
        ["lr.level=0.1", "lr={level:0.2}"],
        ["+extra.value=1", "extra.value=2", "~seed", "epochs=null"],
        ["dataset=mnist16", "model=lsgan", "model.gain=5"],
    ]
    for overrides, job in zip(jobs, compose_jobs(jobs), strict=True):
        assert job.config == OmegaConf.to_container(by_hydra(overrides), resolve=True), overrides


def test_from_python_an_interpolation_follows_each_jobs_own_value(tmp_path):
    rows = gensweep.sweep(["model=gmm", "size=1", "seed=1,2", "dataset.seed=${seed}", "debug=fast"], tmp_path)
    assert rows["dataset.seed"].tolist() == [1, 2]


def test_a_ratio_multiplies_the_level_and_a_flow_gets_the_level():
    gan, flow = (
        run_of(j, DATA)
        for j in compose_jobs([[f"model={m}", "lr.level=0.01", "lr.ratio=2:3"] for m in ("gan", "realnvp")])
    )
    assert (gan.rates, flow.rates[0]) == ((0.02, 0.03), 0.01)


def test_a_runs_identity_is_what_decides_its_result():
    def name(*overrides):
        return run_of(compose_jobs([["model=realnvp", *overrides]])[0], DATA).identity

    same = ["lr.ratio=4:5", "workers=7", "trainer.checkpoint_seconds=5", "label=x", "score.k=2", "+metrics=judge"]
    same += ["logger=csv", "monitor.metric=mdl"]
    other = ["seed=1", "lr.level=0.5", "steps=5", "scaling=none", "model.gain=1", "callbacks=early_stopping"]
    assert {name(override) for override in same} == {name()}
    assert len({name(override) for override in other} | {name()}) == len(other) + 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dataset=blob"], "no dataset 'blob'. Choose from: blobs"),
        (["-m", "dataset=moons,blob"], "no dataset 'blob'"),
        (["-m", "model=gan,realnvp", "size=8,9"], "size is 9, but realnvp has sizes 1 to 8"),
        (["lr.ratio=123"], 'write "2:3"'),
        (["lr.ratio=2:0"], "two positive numbers"),
        (["lr.level=-1"], "lr.level is -1"),
        (["dataset=table", "dataset.path=nowhere.csv"], "no file nowhere.csv"),
        (["dataset=table"], "dataset.path="),
        (["model.activation=swish"], "activation is 'swish'"),
        (["+model.depth=3"], "depth"),
        (["stpes=3"], "Did you mean steps?"),
        (["+learning_rate=5"], "Nothing reads the setting learning_rate. Did you mean lr.level?"),
        (["+lr.rate=5"], "Nothing reads the setting lr.rate. Did you mean lr.ratio?"),
        (["+recipe.gain=5"], "Nothing reads the setting recipe.gain"),
        (["+generator.width=5"], "Nothing reads the setting generator.width"),
        (["+trainer.max_epochs=5"], "Did you mean epochs?"),
        (["+optimizer.beta=0.5"], "Did you mean betas?"),
        (["+optimizer.lr=0.5"], "lr.level"),
        (["lr=0.5"], "lr.level=0.5"),
        (["+logger=wandb", "+ckpt_path=nowhere"], "without the +"),
        (["ckpt_path=nowhere"], "no run folder nowhere"),
        (["monitor.metric=mld"], "Did you mean mdl?"),
        (["model._target_=nowhere.Model"], "cannot be found"),
        (["-m", "seed=range(0,50)", "+metrics.m._target_=math.nothing"], "cannot be found"),
        (["+callbacks.c._target_=pytorch_lightning.callbacks.EarlyStopping"], "'monitor'"),
        (["-m", "seed=1,2", "stpes=3"], "stpes"),
        (["trainer.accelerator=gpu"], "there is none"),
        (["model.generator=[300000,300000]"], "GB of memory"),
        (["-m", "seed=range(0,1000)", "dataset.seed=range(0,1000)"], "the limit"),
    ],
)
def test_a_mistake_is_named_in_a_line_or_two_before_any_training(train, tmp_path, words, message):
    with pytest.raises(SystemExit) as stop:
        train(tmp_path / "run", *words)
    assert message in stop.value.code
    assert len(stop.value.code) < 400
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("experiment/mine", "# @package _global_\nlr:\n  ratio: 2:3\n", "unquoted 2:3"),
        (
            "experiment/mine",
            "# @package _global_\nhydra:\n  sweeper:\n    params:\n      lr.ratio: 2:3\n",
            "unquoted 2:3",
        ),
        ("experiment/mine", "# @package _global_\nbatchsize: 64\n", "Did you mean batch_size?"),
    ],
)
def test_a_users_yaml_that_would_be_misread_is_refused(train, tmp_path, name, content, message):
    (path := tmp_path / "conf" / f"{name}.yaml").parent.mkdir(parents=True)
    path.write_text(content)
    with pytest.raises(SystemExit, match=message):
        train(tmp_path / "run", "-m", f"--config-dir={tmp_path / 'conf'}", name.replace("/", "="))


def test_a_setting_that_the_swept_options_have_and_the_default_lacks_can_be_given(train, tmp_path):
    rows = train(tmp_path, "-m", "model=realnvp,spline", "model.width=3", "size=1", "steps=1")
    assert [(row["model"], row["model.width"]) for row in rows] == [("realnvp", "3"), ("spline", "3")]


def test_a_setting_that_a_model_ignores_is_named_and_one_that_another_refers_to_is_read(train, tmp_path, capsys):
    words = "-m model=realnvp,gmm size=1 steps=1 lr.ratio=2:3 optimizer=sgd +rows=50 dataset.rows=${rows} dry_run=true"
    train(tmp_path, *words.split())
    assert [line for line in capsys.readouterr().out.splitlines() if "no effect" in line] == [
        "lr.ratio has no effect on realnvp, gmm.",
        "steps has no effect on gmm.",
        "optimizer has no effect on gmm.",
    ]


def test_a_users_config_takes_the_place_of_a_built_in_one_or_is_refused_where_it_cannot(train, tmp_path):
    (path := tmp_path / "conf" / "dataset" / "moons.yaml").parent.mkdir(parents=True)
    path.write_text(yaml.dump({"_target_": "gensweep.data.synthetic.normal", "mean": 0, "std": 1}))
    words = f"--config-dir={tmp_path / 'conf'}", "dataset=moons", "model=gmm"
    assert train(tmp_path / "run", *words)[0]["dim"] == "1"
    (tmp_path / "conf" / "config.yaml").write_text("another: program")
    with pytest.raises(SystemExit, match="name of a built-in"):
        train(tmp_path / "run", *words)

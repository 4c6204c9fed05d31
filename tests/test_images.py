"""A user's folder of pictures, the convolutional models, and the scores of images."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import resnet18
from torchvision.transforms.functional import normalize

import gensweep
from gensweep.cli import main
from gensweep.data.images import FEWEST_IMAGES, images, read_image
from gensweep.data.mnist import fashion
from gensweep.errors import InputError
from gensweep.metrics import pretrained
from gensweep.models.realnvp_conv import ConvRealNVP, Levels
from gensweep.networks import conv
from gensweep.runs.image_scores import ImageJudge
from gensweep.samplers.clusters import centres_of

QUICK = ["dataset=images", "dataset.side=8", "size=1", "score.rows=30", "trainer.checks=2"]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Red and blue noise of mixed sizes and formats, with the clutter that real folders have."""
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for name, channel, count in (("red", 0, 90), ("blue", 2, 30)):
        (folder / name).mkdir()
        for k in range(count):
            pixels = rng.integers(80, size=(*rng.integers(8, 20, 2), 3), dtype=np.uint8)
            pixels[..., channel] += rng.integers(120, 170, dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{k}.{'JPG' if k % 2 else 'png'}")
    for name in (".DS_Store", "red/._0.png", "Thumbs.db", "labels.txt"):
        (folder / name).write_text("clutter")
    return folder


def test_a_folder_gives_every_picture_once_with_its_subfolder_as_its_label(pictures):
    dataset = images(pictures, side=8)
    assert (dataset.image, len(dataset.train), len(dataset.test)) == ((3, 8, 8), 96, 12)
    assert list(dataset.labels.names) == ["blue", "red"]
    for split in ("train", "validation", "test"):
        redder = getattr(dataset, split).reshape(-1, 3, 64).mean(axis=2).argmax(axis=1) == 0
        np.testing.assert_array_equal(redder, getattr(dataset.labels, split))
    assert "1 file(s), such as labels.txt" in dataset.notes[-1]
    assert images(pictures, side=8, colour=False).image == (8, 8)


def test_rotation_alpha_palettes_and_sixteen_bits_give_the_plain_picture(tmp_path, rng):
    grey = rng.integers(256, size=(12, 12), dtype=np.uint8)
    plain, exif = Image.fromarray(grey), Image.Exif()
    exif[0x0112] = 6  # Turn it clockwise to show it.
    plain.rotate(90).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([np.zeros_like(grey), 255 - grey])).save(tmp_path / "ink.png")
    plain.convert("P").save(tmp_path / "palette.png")
    plain.convert("CMYK").save(tmp_path / "print.tif")
    Image.fromarray(np.pad(grey, ((0, 0), (20, 20)), "edge")).save(tmp_path / "wide.png")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(read_image(path, 12), np.dstack([grey] * 3), atol=1, err_msg=path.name)


def test_unreadable_files_are_all_named_and_limits_are_refused_before_reading(pictures, tmp_path, monkeypatch):
    folder = shutil.copytree(pictures, tmp_path / "mine")
    (folder / "red" / "cut.png").write_bytes((folder / "red" / "0.png").read_bytes()[:60])
    (folder / "blue" / "phone.heic").write_text("not ours")
    with pytest.raises(InputError, match=r"2 file.*blue.phone\.heic.*red.cut\.png"):
        images(folder)
    monkeypatch.setattr("gensweep.data.images.MOST_VALUES", 100 * 3 * 32**2)
    with pytest.raises(InputError, match="the limit is 100"):
        images(folder)
    with pytest.raises(InputError, match="30 different pictures"):
        images(pictures / "blue")


def test_copies_of_a_picture_stay_on_one_side(pictures, tmp_path):
    for name in ("a", "b"):
        shutil.copytree(pictures / "red", tmp_path / name)
    dataset = images(tmp_path, side=8)
    train, validation, test = ({row.tobytes() for row in s} for s in (dataset.train, dataset.validation, dataset.test))
    assert (len(dataset.test), len(train | validation | test)) == (
        2 * len(test),
        len(train) + len(validation) + len(test),
    )


def test_fashion_is_read_from_a_folder_of_its_archives(digits, tmp_path):
    for path in digits.glob("MNIST/raw/*"):
        (tmp_path / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    dataset = fashion(str(tmp_path))
    assert (dataset.train.shape, dataset.labels.names[1], dataset.labels.digits) == ((1000, 784), "trouser", False)


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 32, 32), (3, 8, 8), (1, 9, 14), (3, 50, 50)])
def test_the_convolutional_gan_takes_any_image_size(shape):
    fake = conv.Generator(7, shape, 4)(torch.randn(3, 7))
    assert (fake.shape, conv.Discriminator(shape, 4)(fake).shape) == ((3, *shape), (3, 1))


def test_the_layers_next_to_the_image_are_torchs_convolutions():
    generator, discriminator, seen = conv.Generator(7, (3, 8, 8), 4), conv.Discriminator((3, 8, 8), 4).eval(), {}
    generator.layers.register_forward_hook(lambda *call: seen.update(hidden=call[-1]))
    discriminator.patches.register_forward_hook(lambda *call: seen.update(first=call[-1]))
    discriminator(fake := generator(torch.randn(5, 7)))
    last, first = generator.patches.weight.T.reshape(4, 3, 4, 4), discriminator.patches
    torch.testing.assert_close(fake, torch.conv_transpose2d(seen["hidden"], last, stride=2, padding=1).tanh())
    expected = torch.conv2d(fake, first.weight.reshape(4, 3, 4, 4), first.bias, stride=2, padding=1)
    torch.testing.assert_close(seen["first"].permute(0, 3, 1, 2), expected)


@pytest.mark.parametrize(("shape", "classes"), [((1, 6, 6), 0), ((3, 4, 4), 2), ((1, 8, 8), 0)])
def test_the_convolutional_flow_inverts_and_its_determinant_is_autograds(shape, classes):
    torch.manual_seed(0)
    flow = ConvRealNVP(shape, 4, 3, torch.optim.Adam, classes=classes).double()
    for parameter in flow.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    x, label = 2 * torch.rand(1, *shape, dtype=torch.float64) - 1, torch.tensor([1]) if classes else None
    z, log_determinant = flow(x, label)
    torch.testing.assert_close(flow.inverse(z, label), x)
    jacobian = torch.autograd.functional.jacobian(lambda v: flow(v, label)[0], x).reshape(x.numel(), -1)
    torch.testing.assert_close(log_determinant[0], jacobian.slogdet()[1])


def test_no_image_costs_the_convolutional_flow_much_more_than_uniform_noise_would():
    torch.manual_seed(0)
    flow, x = ConvRealNVP((3, 16, 16), 4, 3, torch.optim.Adam), 2 * torch.rand(4, 3, 16, 16) - 1
    for parameter in flow.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    assert flow.training_step(x) > 1000
    bits = -(flow.log_prob(x) / 768 + np.log(2 / 255)) / np.log(2)
    assert ((bits > 8) & (bits < 8.1)).all()


def test_the_levels_map_is_a_density_over_the_dequantised_pixels():
    levels = Levels()
    levels.logits.data = 0.2 * torch.randn(256, generator=torch.Generator().manual_seed(0))
    z, log_slope = levels((torch.arange(256.0) * 2 / 255 - 1)[:, None])
    density = (log_slope + torch.distributions.Normal(0, 1).log_prob(z[:, 0])).exp()
    assert (density * 2 / 255).sum().item() == pytest.approx(1, abs=1e-4)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A ResNet with random weights stands in for the downloaded one."""
    torch.manual_seed(0)
    save_file((network := resnet18().eval()).state_dict(), tmp_path / "resnet.safetensors")
    monkeypatch.setattr(pretrained, "download", lambda: tmp_path / "resnet.safetensors")
    return network


def test_the_pretrained_features_are_torchvisions_third_stage(hub):
    x, seen = torch.rand(2, 3, 64, 64), []
    hub.layer3.register_forward_hook(lambda *call: seen.append(call[-1].mean(dim=(2, 3))))
    hub(normalize(x, pretrained.MEAN, pretrained.SD))
    ours = pretrained.PretrainedFeatures(pretrained.download(), (3, 64, 64)).features_of((2 * x - 1).flatten(1).numpy())
    np.testing.assert_allclose(ours, seen[0].detach(), atol=1e-3)


def test_a_copier_is_flagged_and_a_lost_class_lowers_recall(pictures, hub, rng):
    dataset = images(pictures, side=8)
    judge, red = ImageJudge(dataset), dataset.train[dataset.labels.train == 1]
    copier, one_class = judge.scores(dataset.train), judge.scores(rng.normal(red, 0.15))
    assert (copier["copies_flagged"], copier["copied"]) == (1, 1)
    assert not judge.scores(dataset.test)["copies_flagged"]
    assert copier["feature_frechet"] == pytest.approx(copier["feature_frechet_floor"])
    assert one_class["feature_frechet"] > copier["feature_frechet"]
    assert one_class["recall"] < copier["recall"]
    np.testing.assert_array_equal(judge.nearest_training_images(dataset.train[:5] + 0.01), dataset.train[:5])


def test_conditional_models_draw_the_label_that_is_asked_for_and_write_pictures(train, pictures, tmp_path, capsys):
    words = [
        "-m",
        "model=gan,realnvp_conv",
        f"dataset.path={pictures}",
        "conditional=true",
        "batch_size=16",
        "steps=500",
    ]
    rows = train(tmp_path / "sweep", *words, *QUICK)
    assert "could not be downloaded, so images are ranked by pixel_frechet" in capsys.readouterr().out
    for row in rows:
        model = gensweep.load(run := tmp_path / "sweep" / row["run"])
        for label, channel in (("red", 0), ("Blue", 2)):
            drawn = model.sample(50, given={"label": label}).reshape(50, 3, 64)
            assert (drawn.mean(axis=2).argmax(axis=1) == channel).mean() > 0.9
    main(["sample", str(run), "-n", "6", "--given", "label=red", "-o", str(tmp_path / "grid.png")])
    main(["sample", str(run), "-n", "6", "--given", "label=red", "-o", str(tmp_path / "each")])
    grid, last = np.asarray(Image.open(tmp_path / "grid.png")), np.asarray(Image.open(tmp_path / "each" / "5.png"))
    np.testing.assert_array_equal(grid[8:, 16:], last)
    np.testing.assert_allclose(
        last.transpose(2, 0, 1).ravel() / 127.5 - 1, model.sample(6, given={"label": "red"})[5], atol=1e-6
    )
    for output, message in ((tmp_path / "each", "not empty"), (pictures / "red" / "0.png", "trained on")):
        with pytest.raises(SystemExit, match=message):
            main(["sample", str(run), "-o", str(output)])
    with pytest.raises(InputError, match="Choose from: blue, red"):
        model.sample(1, given={"label": "green"})
    main(["report", str(tmp_path / "sweep")])
    assert (tmp_path / "sweep" / "report" / "samples-beside-training-images.png").exists()
    assert "pixel_frechet_floor" in pd.read_csv(tmp_path / "sweep" / "report" / "image-scores.csv")


def test_clusters_are_never_a_few_rows_of_their_own(rng):
    rows = np.concatenate([rng.normal(0, 0.1, (300, 4)), rng.normal(3, 0.1, (99, 4)), [[50] * 4]])
    centres = centres_of(rows, 8)
    assert centres.shape == (8, 4)
    assert set(centres.mean(axis=1).round()) == {0, 3}
    np.testing.assert_allclose(centres_of(rows[:40], 8), [rows[:40].mean(axis=0)] * 8)


def test_a_gan_with_clusters_draws_each_as_often_as_the_data_have_it(train, tmp_path, rng):
    far = np.arange(2000) % 10 == 0
    np.save(tmp_path / "rows.npy", rng.normal(20 * far[:, None], 1, (2000, 2)))
    words = ["dataset=table", f"dataset.path={tmp_path / 'rows.npy'}", "model.components=0", "steps=1500", "size=2"]
    for row in train(
        tmp_path / "sweep", "-m", "seed=0,1", "model.clusters=2", "scaling=standard", "lr.level=0.01", *words
    ):
        model = gensweep.load(tmp_path / "sweep" / row["run"])
        drawn = np.asarray(model.sample(4000)).mean(axis=1)
        assert np.mean(drawn > 15) == pytest.approx(0.1, abs=0.025)
        assert np.mean((drawn > 5) & (drawn < 15)) < 0.01
        assert np.isfinite(model.discriminator(model.sample(5))).all()


def test_the_smallest_folder_trains_and_is_scored(train, pictures, tmp_path):
    (folder := tmp_path / "few").mkdir()
    for path in sorted((pictures / "red").glob("[0-9]*.png"))[:FEWEST_IMAGES]:
        shutil.copy(path, folder)
    (row,) = train(tmp_path / "run", "dataset=images", f"dataset.path={folder}", "dataset.side=8", "size=1", "steps=5")
    assert row["status"] == "ok"

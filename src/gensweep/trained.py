"""A finished run's model: saved, loaded and sampled."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
lazy import pandas as pd

from gensweep import files, store, weights
from gensweep.data.units import Units
from gensweep.errors import InputError, require, whole
from gensweep.kernels.door import fuse
from gensweep.samplers.base import Sampler
from gensweep.samplers.context import drawn_context
from gensweep.stack.streams import Streams
lazy from gensweep.data.given import conditional_pieces, fixed_values

CELLS_AT_ONCE = 2**18
FUSE_FROM = 10**9
"""Rows × parameters from which the kernels repay the time that they take to load."""


class Trained:
    """
    Attributes:
        settings: The run's settings, by their dotted names.
        scores: Its row of results.csv.
    """

    def __init__(
        self,
        sampler: Sampler,
        units: Units,
        record: store.Record | None = None,
        discriminator: Callable[[], Any] | None = None,
    ) -> None:
        """`discriminator` makes it, when it is first asked for."""
        self._discriminator = discriminator and cache(discriminator)
        self.sampler, self.units, self._record = sampler, units, record or {}
        self.settings: dict[str, Any] = record["settings"] if record else {}
        self.scores: dict[str, Any] = record["scores"] if record else {}

    @property
    def _shares(self) -> torch.Tensor:
        return torch.tensor([*(self.units.labels or {}).values()])

    def _draw(self, n: int, random: Streams, label: int | None = None) -> np.ndarray:
        """Without a `label`, a conditional model draws each class as often as the training rows have it."""
        context = None
        if classes := self.sampler.classes:
            shares = self._shares if label is None else torch.eye(classes)[label]
            context = drawn_context(shares[None], random, n)
        rows = self.units.decode(self.sampler.sample(random, n, context)[0].numpy())
        if not np.isfinite(rows).all():
            raise FloatingPointError("The model's samples are not finite. Train it with a lower lr.level.")
        return rows

    def _streams(self, seed: int, number: int) -> Streams:
        return Streams([seed], "sample", number, like=next(self.sampler.parameters()))

    def _piece(self, n: int, seed: int, number: int, label: int | None) -> np.ndarray:
        """The few rows that cannot be repaired to keep a table's rules are drawn again."""
        random, schema = self._streams(seed, number), self.units.schema
        rows = self._draw(n, random, label)
        if not (schema and schema.rules):
            return rows
        rows, drawn = rows[schema.is_valid(rows)], n
        while len(rows) < n:
            if drawn > 10_000 and len(rows) < drawn / 100:
                raise FloatingPointError("Nearly all the model's samples break the table's rules. Train it further.")
            more = self._draw(min(max(n, 1000), 20 + 2 * (n - len(rows)) * drawn // (len(rows) + 1)), random)
            rows, drawn = np.vstack([rows, more[schema.is_valid(more)]]), drawn + len(more)
        return rows[:n]

    def _conditional(self, n: int, seed: int, size: int, given: Mapping[str, Any]) -> Iterator[np.ndarray]:
        if not (schema := self.units.schema):
            raise InputError(
                "Only a table's columns can be given, or `label` to a model trained with conditional=true."
            )
        weighted: Any = getattr(self.sampler, "weighted", None)
        fixed = fixed_values(schema, given)

        def draw(number: int) -> tuple[np.ndarray, np.ndarray | None]:
            random = self._streams(seed, number)
            return weighted(random, size, fixed) if weighted else (self._draw(size, random), None)

        return conditional_pieces(schema, given, draw, n, seed)

    def _label(self, given: Mapping[str, Any] | None) -> int | None:
        if not (given and self.sampler.classes):
            return None
        require(list(given) == ["label"], f"A conditional model is given only `label`, not {', '.join(given)}.")
        return self.units.class_of(given["label"])

    def pieces(self, n: int, seed: int = 0, given: Mapping[str, Any] | None = None) -> Iterator[np.ndarray]:
        """`rows`, in arrays of bounded size."""
        whole("n", n)
        whole("seed", seed, 0)
        size = max(1, CELLS_AT_ONCE // self.sampler.dim)
        label = self._label(given)
        if given and label is None:
            yield from self._conditional(n, seed, min(size, 2**14), given)
            return
        asked = [(min(size, n - done), seed, number, label) for number, done in enumerate(range(0, n, size))]
        large = n * sum(p.numel() for p in self.sampler.parameters()) >= FUSE_FROM
        if not (len(asked) > 1 if self.sampler.threaded else large and fuse(self.sampler)):
            yield from itertools.starmap(self._piece, asked)
            return
        threads = torch.get_num_threads()
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            for first in range(0, len(asked), threads):
                yield from pool.map(lambda piece: self._piece(*piece), asked[first : first + threads])
        torch.set_num_threads(threads)

    def rows(self, n: int, seed: int = 0, given: Mapping[str, Any] | None = None) -> np.ndarray:
        """Samples in the form of a dataset's splits: categories as codes, and no constant columns."""
        return np.concatenate(list(self.pieces(n, seed, given)))

    def sample(self, n: int, seed: int = 0, given: Mapping[str, Any] | None = None) -> np.ndarray | pd.DataFrame:
        """n rows in the data's own units: a DataFrame if it was trained on a table, else an (n, D) array.

        Args:
            given: Cells to fix, by column name. The other columns follow their conditional law. Or the `label`,
                for a model that was trained with `conditional=true`.
        """
        return self.units.present(self.rows(n, seed, given))

    def was_trained_on(self, path: Path) -> bool:
        """Whether `path` is the data's file, a copy of it, or lies in the data's folder."""
        if known := self._record.get("file"):
            return files.has_fingerprint(path, known)
        named = self.settings.get("dataset.path")  # All that format 1 has, and relative to an unknown folder.
        parts = [part for part in Path(named or "").parts if part not in ("..", "~")]
        return bool(parts) and path.exists() and list(path.resolve().parts[-len(parts) :]) == parts

    @torch.no_grad()
    def _evaluate(
        self, function: Callable[..., torch.Tensor], data: Any, label: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A network's number for each row of the user's, and the rows in the form of a split."""
        rows = self.units.rows_of(data)
        rows = rows.reshape(-1, 1) if self.sampler.dim == 1 and rows.ndim == 1 else np.atleast_2d(rows)
        rows = rows.reshape(len(rows), -1)
        require(rows.shape[1:] == (self.sampler.dim,), f"Expected shape (n, {self.sampler.dim}), not {rows.shape}.")
        z = torch.as_tensor(self.units.scaling.forward(rows)).to(next(self.sampler.parameters()))
        pieces = z.split(max(256, min(4096, CELLS_AT_ONCE // self.sampler.dim)))
        own = [] if label is None else [torch.eye(self.sampler.classes)[None, label, :, None].to(z)]
        found = [function(some.T[None], *(context.expand(-1, -1, len(some)) for context in own))[0] for some in pieces]
        return torch.cat(found).cpu().numpy(), rows

    def log_prob(self, data: Any, given: Mapping[str, Any] | None = None) -> np.ndarray:
        """The log-density of each row, in the data's own units. GANs and flow matching have none.

        That of a conditional model is summed over the classes, unless the `label` is given.
        """
        require(self.sampler.classes or not given, "Only a model that was trained with conditional=true takes `given`.")
        if given or not self.sampler.classes:
            scaled, rows = self._evaluate(self.sampler.log_prob, data, self._label(given))
        else:
            by_class = [self._evaluate(self.sampler.log_prob, data, label) for label in range(self.sampler.classes)]
            joint = np.array([scaled for scaled, _ in by_class]) + self._shares.log().numpy()[:, None]
            scaled, rows = np.logaddexp.reduce(joint), by_class[0][1]
        return scaled + self.units.scaling.log_slope(rows).sum(axis=1)

    @property
    def has_discriminator(self) -> bool:
        return self._discriminator is not None

    def discriminator(self, data: Any, given: Mapping[str, Any] | None = None) -> np.ndarray:
        """A GAN's raw score for each row, which is given in the data's own units. Higher is more like the data."""
        if self._discriminator is None:
            raise InputError("This run has no discriminator: it is no GAN, or was stored in format 1, which kept none.")
        require(
            bool(given) == bool(self.sampler.classes),
            "`given` holds the `label` if the GAN is conditional, else nothing.",
        )
        network = self._discriminator()
        random = Streams([0], "discriminator", like=next(network.parameters()))
        return self._evaluate(lambda x, *context: network(x, random, *context), data, self._label(given))[0]


def run_folder(path: Path) -> Path:
    """A run's own folder, from that, from a study's, or from that of a sweep of one run."""
    require(path.is_dir(), f"There is no run folder {path}.")
    if (path / store.RECORD).exists():
        return path
    sweep = store.Sweep(path)
    if (sweep.best / store.RECORD).exists():
        return sweep.best
    rows = sweep.rows()
    require(rows, f"{path} holds no finished run.")
    data = rows[0]["data"]
    best = path / min((row for row in rows if row["data"] == data), key=sweep.monitors()[data].error)["run"]
    require(len(rows) == 1, f"{path} is a sweep of {len(rows)} runs. Name one, such as {best}.")
    return best


def load(run: Path | str, device: str = "cpu", trust: Collection[str] = ()) -> Trained:
    """Open a run's folder, a study's, or that of a sweep of one run. No code from it is executed.

    Args:
        trust: Modules that its networks may be built from. They are imported. Your own need only have been imported.
    """
    folder = run_folder(Path(run))
    record = store.read_record(folder)
    require(record["status"] == "ok", f"{folder} has no model: its status is {record['status']}.")
    stored, scaling = weights.read(folder, record)

    def network(name: str) -> Any:
        return weights.restore(record[name], weights.under(name, stored), record["settings"]["seed"], trust).to(device)

    discriminator = partial(network, "discriminator") if "discriminator" in record else None
    return Trained(network("sampler"), Units.restore(record["sampler"], scaling), record, discriminator)

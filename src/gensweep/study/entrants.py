"""The candidates that `select` starts with, as conf/entrants.yaml or a user's own file lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import yaml

from gensweep.errors import InputError, one_of, positive, require
from gensweep.runs.compose import CONF


@dataclass(frozen=True)
class Entrant:
    """
    Attributes:
        model: The name of its config. `size` and `steps` default to that config's.
        overrides, on_few_rows: Further settings: always, and on a small table.
        then: For a family that is fitted in one go, larger sizes to try later, and how many times longer each takes.
        slow_starter: It is poor after a short run and good after a long one, so its family's leader always goes on.
    """

    model: str
    size: int | None = None
    steps: int | None = None
    overrides: Sequence[str] = ()
    on_few_rows: Sequence[str] = ()
    then: Mapping[int, float] = field(default_factory=dict)
    slow_starter: bool = False

    def settings(self, few_rows: bool) -> list[str]:
        """As overrides of `gensweep train`."""
        own = [f"{name}={value}" for name in ("model", "size", "steps") if (value := getattr(self, name)) is not None]
        return [*own, *self.overrides, *(self.on_few_rows if few_rows else ())]


def _entrant(entry: object, path: Path) -> Entrant:
    if not isinstance(entry, dict) or "model" not in entry:
        raise InputError(f"Each entrant in {path} needs a model, as in {{model: gmm, size: 2}}, but one is {entry!r}.")
    for key in entry:
        one_of(f"A key in {path}", key, [own.name for own in fields(Entrant)])
    for key, kind in {"overrides": list, "on_few_rows": list, "then": dict}.items():
        require(isinstance(entry.get(key, kind()), kind), f"In {path}, {key} takes a {kind.__name__}.")
    for factor in entry.get("then", {}).values():
        positive(f"In {path}, a time under `then`", factor)
    return Entrant(**entry)


def read_entrants(path: Path | str | None, models: Sequence[str] | None, config_dir: Path | None) -> list[Entrant]:
    """Those of the `models`, if any are named. A model that the file lacks enters with its config's defaults."""
    path = Path(path or CONF / "entrants.yaml")
    try:
        entries = yaml.safe_load(path.read_text("utf-8"))
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise InputError(f"The entrants in {path} cannot be read: {error}") from error
    require(isinstance(entries, list) and entries, f"{path} must hold a list of entrants.")
    entrants = [_entrant(entry, path) for entry in entries]
    entrants += [Entrant(model) for model in dict.fromkeys(models or ()) if model not in {e.model for e in entrants}]
    entrants = [entrant for entrant in entrants if not models or entrant.model in models]
    known = sorted(file.stem for folder in (CONF, config_dir) if folder for file in folder.glob("model/*.yaml"))
    for entrant in entrants:
        one_of("A model", entrant.model, known)
    return entrants

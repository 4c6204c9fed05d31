"""From Hydra's overrides to plain configs, without composing every job from scratch."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from gensweep.errors import InputError, require

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
"""The packaged configs, or the checkout's own when run from source."""


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        config: Resolved, and shared between jobs: do not change it.
        choices: The option that each config group took.
        overridden: The names of the settings that the job's overrides gave.
        added, deleted: Those of them that were given with + and with ~.
        references: For each setting with interpolations, the settings that they refer to.
        kl_only: It is a trial of a search that goes by validation KL, and needs no other score and no picture.
    """

    config: dict[str, Any]
    choices: dict[str, str]
    overridden: tuple[str, ...]
    added: tuple[str, ...]
    deleted: tuple[str, ...]
    references: tuple[tuple[str, tuple[str, ...]], ...]
    kl_only: bool = False

    @classmethod
    def of(cls, config: dict[str, Any], choices: dict[str, str], overrides: Sequence[str], references: Any) -> Job:
        added, deleted = ([_name(text) for text in overrides if text.startswith(sign)] for sign in "+~")
        added = [name for name in added if name not in choices]
        return cls(config, choices, tuple(map(_name, overrides)), tuple(added), tuple(deleted), references)

    def reached_from(self, names: frozenset[str]) -> frozenset[str]:
        """These settings, and all that they refer to."""
        return _reached(names, self.references)


def within(name: str, group: str) -> bool:
    """
    >>> within("lr.level", "lr"), within("lr", "lr"), within("lr", "l")
    (True, True, False)
    """
    return name == group or name.startswith(f"{group}.")


@cache
def within_any(name: str, groups: frozenset[str]) -> bool:
    return any(within(name, group) for group in groups)


@cache
def _reached(names: frozenset[str], references: tuple[tuple[str, tuple[str, ...]], ...]) -> frozenset[str]:
    more = {name for key, referred in references if within_any(key, names) for name in referred}
    return names if more <= names else _reached(names | more, references)


def _references(config: DictConfig) -> tuple[tuple[str, tuple[str, ...]], ...]:
    def absolute(key: str, name: str) -> str:
        up = len(name) - len(name.lstrip("."))
        return ".".join([*key.split(".")[:-up], name[up:]]) if up else name

    leaves = ((key, json.dumps(value, default=str)) for key, value in flatten(_contents(config, resolve=False)))
    pattern = r"\$\{(?:oc\.[\w.]+:)?\s*([\w.-]+)\s*[,}\[]"
    return tuple((k, tuple(absolute(k, n) for n in re.findall(pattern, text))) for k, text in leaves if "${" in text)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _contents(config: DictConfig, resolve: bool) -> Any:
    def plain(key: Any) -> Any:
        node: Any = config[key] if resolve else config._get_node(key)
        if OmegaConf.is_config(node):
            return OmegaConf.to_container(node, resolve=resolve, throw_on_missing=resolve)
        return node if resolve else node._value()

    return {key: plain(key) for key in config if key != "hydra"}


def _choices(hydra: Any) -> dict[str, str]:
    chosen = hydra.runtime.choices.items()
    return {key.split("@")[-1]: option for key, option in chosen if option and "/" not in key.partition("@")[0]}


def _name(override: str) -> str:
    return override.partition("=")[0].lstrip("+~").split("@")[-1]


def job_of(config: DictConfig, hydra: Any) -> Job:
    """A job that Hydra has composed itself."""
    return Job.of(_contents(config, resolve=True), _choices(hydra), hydra.overrides.task, _references(config))


def _with(tree: dict[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    return tree | {path[0]: _with(tree[path[0]], path[1:], value) if path[1:] else value}


class Composer:
    """Composes once for each choice of groups, and resolves once for each set of values that others refer to.

    The remaining values, such as a seed or a rate, are set in a copy of the result. Whatever is not a plain
    `key=scalar` goes through Hydra. Files are read once, so editing them during a sweep changes nothing.
    """

    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self.loader, self.master = loader, master
        self._parse = cache(OverridesParser.create(loader).parse_override)
        self._is_group = cache(lambda key: bool(loader.get_group_options(key)))
        self._composed = cache(self._compose)
        self._references = cache(lambda structure: _references(self._composed(structure)[0]))
        self._resolved = cache(self._resolve)

    def _is_plain(self, override: Override) -> bool:
        simple = override.type == OverrideType.CHANGE and override.package is None
        scalar = not isinstance(override.value(), list | dict) and not re.search(r"\$\{|\?\?\?", str(override.value()))
        return simple and scalar and not self._is_group(override.key_or_group)

    def _compose(self, overrides: tuple[str, ...]) -> tuple[DictConfig, set[str], set[str]]:
        """The config, its leaves, and those of them that no interpolation can reach."""
        config = self.loader.load_sweep_config(self.master, list(overrides))
        leaves = dict(flatten(_contents(config, resolve=False)))
        texts = " ".join(text for value in leaves.values() if "${" in (text := json.dumps(value, default=str)))
        mentioned = set(re.findall(r"[\w-]+", texts))
        by_hydra = "hydra" in mentioned  # Such as ${hydra:job.override_dirname}, which depends on every override.
        return config, set() if by_hydra else set(leaves), {key for key in leaves if key.split(".")[0] not in mentioned}

    def _resolve(self, structure: tuple[str, ...], values: tuple[str, ...]) -> tuple[dict[str, Any], dict[str, str]]:
        config = self._composed(structure)[0]
        # Changed in place and put back: copying a config takes longer than resolving it.
        changes = {self._parse(text).key_or_group: self._parse(text).value() for text in values}
        before = dict(flatten(_contents(config, resolve=False))) if changes else {}
        outer, HydraConfig.instance().cfg = HydraConfig.instance().cfg, config  # type: ignore[assignment]
        try:
            for key, value in changes.items():
                OmegaConf.update(config, key, value)
            return _contents(config, resolve=True), _choices(config.hydra)
        finally:
            HydraConfig.instance().cfg = outer
            for key in changes:
                OmegaConf.update(config, key, before[key])

    def job(self, overrides: Sequence[str]) -> Job:
        plain = {text: self._parse(text).key_or_group for text in overrides if self._is_plain(self._parse(text))}
        structure = tuple(text for text in overrides if text not in plain)
        # An override of a whole node, or a deletion, depends on its place among the others.
        edited = {_name(text).split(".")[0] for text in structure if not self._is_group(_name(text))}
        _, leaves, unreachable = self._composed(structure)
        if any(key not in leaves or key.split(".")[0] in edited for key in plain.values()):
            structure, plain = tuple(overrides), {}
        config, choices = self._resolved(structure, tuple(t for t, key in plain.items() if key not in unreachable))
        for text, key in plain.items():
            if key in unreachable:
                config = _with(config, key.split("."), self._parse(text).value())
        # A plain value takes the place of an interpolation.
        references = tuple(pair for pair in self._references(structure) if pair[0] not in plain.values())
        return Job.of(config, choices, overrides, references)


def search_order(config_dir: Path | None) -> list[Path]:
    """A user's configs come before ours, so that a new built-in name takes nothing from them. A `config.yaml` of theirs
    belongs to another program, and must not.
    """
    if config_dir is None:
        return [CONF]
    require(config_dir.is_dir(), f"There is no config folder {config_dir}.")
    return [CONF, config_dir.resolve()] if (config_dir / "config.yaml").exists() else [config_dir.resolve(), CONF]


def loader_for(config_dir: Path | None = None) -> ConfigLoader:
    """Outside a Hydra application, and without touching one that the caller may be in."""
    setup_globals()
    first, *rest = search_order(config_dir)
    refuse_shadowed([first, *rest])
    search_path = create_config_search_path(str(first))
    for folder in rest:
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(search_path)


def compose_jobs(jobs: Sequence[Sequence[str]], config_dir: Path | None = None) -> list[Job]:
    loader = loader_for(config_dir)
    composer = Composer(loader, loader.load_configuration("config", [], RunMode.MULTIRUN))
    return [composer.job(overrides) for overrides in jobs]


def refuse_shadowed(folders: Sequence[Path]) -> None:
    """Hydra takes the first file of a name that it finds, and would pass over those in folders after ours."""
    for folder in itertools.dropwhile(lambda folder: folder.resolve() != CONF, folders):
        for path in folder.glob("*/**/*.yaml") if folder.resolve() != CONF else ():
            if (CONF / path.relative_to(folder)).exists():
                raise InputError(f"{path} has the name of a built-in config and would be ignored. Rename it.")

"""Configs that name a callable with `_target_`, as Hydra's do. Loading a run needs them, and must not need Hydra."""

import annotationlib
import difflib
import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from gensweep.errors import InputError, require

Config = Mapping[str, Any]
RESERVED = ("_target_", "_partial_", "_args_", "_recursive_", "_convert_")
USUAL_NAMES = {"learning_rate": "lr.level", "max_steps": "steps", "max_epochs": "epochs", "num_workers": "workers"}
"""What other programs call our settings."""


def locate(target: str) -> Any:
    """Import what a dotted name stands for. An error inside the module keeps its traceback."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        module = str(target).rpartition(".")[0]
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if (missing and f"{module}.".startswith(f"{missing}.")) or module in sys.modules or not module:
            raise InputError(f"_target_ is {target}, which cannot be found: {error}.") from error
        __import__(module)  # `resolve_name` hides the import error of a module inside a package.
        raise


def signature_of(function: Any) -> inspect.Signature:
    """A user's annotations may name what is imported only for a type checker, so none is evaluated."""
    return inspect.signature(function, annotation_format=annotationlib.Format.STRING)


def names(function: Any, argument: str) -> bool:
    """Whether a callable has an argument of this name."""
    try:
        return argument in signature_of(function).parameters
    except ValueError:  # Written in C.
        return False


def nearest(word: str, known: Collection[str]) -> str:
    """A sentence that suggests what a mistyped name meant, or none."""
    if usual := USUAL_NAMES.get(word.rpartition(".")[2]):
        return f" Did you mean {usual}?"
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(word, known, 1, 0.5))


def _check(target: str, function: Any, positional: list[Any], arguments: Config, whole: bool) -> None:
    """Before the call, so that a `TypeError` from inside it is never mistaken for a wrong setting."""
    try:
        signature = signature_of(function)
    except ValueError:
        return
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        for name in (name for name in arguments if name not in signature.parameters):
            raise InputError(f"{target} has no setting {name!r}.{nearest(name, signature.parameters)}")
    try:
        (signature.bind if whole else signature.bind_partial)(*positional, **arguments)
    except TypeError as error:
        raise InputError(f"The settings do not suit {target}: {error}.") from None


def _value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return instantiate(value) if "_target_" in value else {key: _value(item) for key, item in value.items()}
    return [_value(item) for item in value] if isinstance(value, list) else value


def instantiate(config: Config, /, call: bool = True, given: Config | None = None, **offered: Any) -> Any:
    """Call `_target_` with the config's other keys, and with those of `offered` that it names and the config lacks.

    It gets `given` in any case, and as it is. Without `call`, only check that it could be called.

    >>> instantiate({"_target_": "fractions.Fraction", "numerator": 2}, denominator=4, shape=(2,))
    Fraction(1, 2)
    """
    require(isinstance(config, Mapping) and "_target_" in config, f"{config!r} has no _target_ to call.")
    function, convert = locate(config["_target_"]), _value if config.get("_recursive_", True) else lambda value: value
    arguments = {name: value for name, value in offered.items() if names(function, name)}
    arguments |= {name: convert(value) for name, value in config.items() if name not in RESERVED} | dict(given or {})
    positional, whole = convert(config.get("_args_", [])), not config.get("_partial_")
    _check(config["_target_"], function, positional, arguments, whole)
    return function(*positional, **arguments) if whole and call else partial(function, *positional, **arguments)


def targets_in(tree: Any) -> Iterator[str]:
    if isinstance(tree, Mapping):
        yield from [tree["_target_"]] if "_target_" in tree else []
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from targets_in(branch)


def already_imported(target: str) -> Any:
    """What a dotted name stands for, if it is defined at the top of a module that has been imported. Else None."""
    module, _, name = str(target).rpartition(".")
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def is_users_own(thing: Any) -> bool:
    """Whether it is a function or a class from neither Python's library, nor an installed package, nor gensweep."""
    module = sys.modules.get(getattr(thing, "__module__", ""))
    if module is None or not (inspect.isfunction(thing) or inspect.isclass(thing)):
        return False
    if module.__name__ == "__main__" or not getattr(module, "__file__", None):
        return module.__name__ == "__main__"
    file = Path(str(module.__file__)).resolve()
    libraries = (sysconfig.get_path("stdlib"), Path(__file__).parent)
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    return not installed and not any(file.is_relative_to(Path(library).resolve()) for library in libraries)

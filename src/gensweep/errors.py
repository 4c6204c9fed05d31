"""The one exception that the command line shows without a traceback."""

from collections.abc import Collection


class InputError(ValueError):
    """A setting or a file that the user can correct. The message names the cause and the way out."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    require(value in list(choices), f"{name} is {value!r}. Choose from: {', '.join(map(str, choices))}.")


def whole(name: str, value: object, least: int = 1) -> None:
    valid = isinstance(value, int) and not isinstance(value, bool) and value >= least
    require(valid, f"{name} is {value!r}, but must be a whole number, {least} or more.")


def within(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Require low <= value < high."""
    valid = isinstance(value, int | float) and not isinstance(value, bool) and low <= value < high
    below = f" and below {high:g}" if high < float("inf") else ""
    require(valid, f"{name} is {value!r}, but must be a number, at least {low:g}{below}.")


def positive(name: str, value: object) -> None:
    valid = isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < float("inf")
    require(valid, f"{name} is {value!r}, but must be a positive number.")


def none_left(group: str, settings: Collection[str]) -> None:
    """For the last constructor that `**settings` are handed on to."""
    require(not settings, f"Nothing reads the setting {', '.join(f'{group}.{name}' for name in settings)}.")

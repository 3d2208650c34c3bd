"""Argument checks and message helpers that several layers share, and the warning class."""

import difflib
import os
import warnings
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

_PACKAGE_PREFIX = os.path.dirname(__file__) + os.sep


class PcaregWarning(UserWarning):
    """The call succeeded, but the data suggest that its result is not what was intended."""


def emit_warning(message: str) -> None:
    """Warn from the line that called the package."""
    warnings.warn(message, PcaregWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def check_integer(name: str, value: object, minimum: int) -> int:
    if not is_integer(value):
        raise TypeError(f"{name} must be an int, not {value!r}.")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value!r}.")
    return int(value)


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        if not isinstance(value, (bool, np.bool_)):
            raise TypeError(f"{name} must be True or False, not {value!r}.")


def check_weights(weights: NDArray[np.float64] | None, name: Hashable = "weights") -> None:
    if weights is None or np.fmin.reduce(weights, None, initial=0) == 0:
        return
    if len(negative := weights[(weights < 0) & (weights > -np.inf)]):
        raise ValueError(
            f"The weights in {name!r} include a negative value, {negative[0]}. Weights must be "
            "at least 0; 0 or NaN excludes a row."
        )


def require_attributes(owner: object, *names: str) -> None:
    """Refuse a library that no longer has private attributes that this package replaces."""
    if missing := [name for name in names if not hasattr(owner, name)]:
        raise ImportError(
            f"{owner!r} has no {format_labels(missing)}, so pcareg_accessor does not support this "
            "version of its library. Install a version that pcareg_accessor's requirements allow."
        )


def format_labels(labels: Iterable[object], maximum_count: int = 6) -> str:
    """Return the first few labels, for a message."""
    listed = [label.item() if isinstance(label, np.generic) else label for label in labels]
    omitted_count = len(listed) - maximum_count
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(repr, listed[:maximum_count])) + suffix


def join_words(words: Iterable[str], conjunction: str) -> str:
    *leading, last = words
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def build_key_error(
    argument: str, label: object, description: str, choices: Iterable[Hashable]
) -> KeyError:
    """Return the error for a label that is not among `choices`, with the closest one that is."""
    by_text = {str(choice).lower(): choice for choice in choices}
    if matches := difflib.get_close_matches(str(label).lower(), by_text, 1):
        hint = f"Did you mean {by_text[matches[0]]!r}?"
    else:
        hint = f"Choose from {format_labels(by_text.values())}." if by_text else "There is none."
    return KeyError(f"{argument} names {label!r}, which is not {description}. {hint}")

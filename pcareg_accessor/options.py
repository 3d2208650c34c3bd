"""Process-wide settings: threads and progress bars."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TypedDict

lazy from tqdm import tqdm

from .validation import check_flags, is_integer

PROGRESS_DELAY = 2.0  # seconds
UNCHANGED = sentinel("UNCHANGED")


class _Options(TypedDict, closed=True):
    threads: int | None
    progress: bool | None


_options = _Options(threads=None, progress=None)


class set_options:  # noqa: N801
    """Set options from now on, or for the duration of a ``with`` block.

    An option that is omitted keeps its value, and ``None`` restores its default.

    Parameters
    ----------
    threads : int or None, optional
        The number of threads that a call uses. The default is ``NUMBA_NUM_THREADS`` if that
        environment variable is set, and otherwise the number of CPUs available to the process.
    progress : bool or None, optional
        Whether a call shows a progress bar after two seconds. By default it does in a terminal or
        a notebook.

    Returns
    -------
    set_options
        A context manager that restores the previous values.

    Raises
    ------
    ValueError
        If `threads` is not a positive integer or None.
    TypeError
        If `progress` is not a bool or None.

    Examples
    --------
    >>> from pcareg_accessor import set_options
    >>> from pcareg_accessor.sample import returns
    >>> with set_options(threads=1, progress=False):
    ...     betas = returns.pcareg.rolling(60).ols("Utils", "MktRF")
    """

    def __init__(
        self,
        threads: int | UNCHANGED | None = UNCHANGED,
        progress: bool | UNCHANGED | None = UNCHANGED,
    ) -> None:
        if threads not in (UNCHANGED, None) and not (is_integer(threads) and threads >= 1):
            raise ValueError(f"threads must be a positive int or None, not {threads!r}.")
        if progress not in (UNCHANGED, None):
            check_flags(progress=progress)
        self._previous = _Options(threads=_options["threads"], progress=_options["progress"])
        self._changed = threads is not UNCHANGED, progress is not UNCHANGED
        if threads is not UNCHANGED:
            _options["threads"] = threads
        if progress is not UNCHANGED:
            _options["progress"] = progress

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        if self._changed[0]:
            _options["threads"] = self._previous["threads"]
        if self._changed[1]:
            _options["progress"] = self._previous["progress"]


def get_thread_count() -> int:
    configured = _options["threads"] or int(os.environ.get("NUMBA_NUM_THREADS") or 0)
    return int(configured or os.process_cpu_count() or 1)


def is_progress_shown() -> bool:
    if _options["progress"] is not None:
        return _options["progress"]
    return "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()


@functools.cache
def _create_progress_bar_class() -> Callable[..., Iterable[int]]:
    """tqdm's default lock fixes multiprocessing's start method, and its monitor is a thread."""
    return type("ProgressBar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})


def track_progress(steps: range, description: str | None) -> Iterable[int]:
    """Return `steps`, counted on a progress bar if there is a `description` and bars are shown."""
    if description is None or not is_progress_shown():
        return steps
    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}"
    progress_bar = _create_progress_bar_class()
    return progress_bar(
        steps, description, leave=False, delay=PROGRESS_DELAY, bar_format=bar_format
    )

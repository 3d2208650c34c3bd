"""Tell an interactive user why a first call takes long."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator

from ... import options

_MESSAGE = "pcareg: compiling for first use. Later calls and processes load the result from disk."
_MAXIMUM_GAP_SECONDS = 1.0  # between compilations that belong to one wait


class CompileNotice:
    """Prints once for each series of compilations that outlasts the progress bars' delay."""

    def __init__(self) -> None:
        self._due_time, self._end_time = math.inf, -math.inf

    @contextlib.contextmanager
    def time_compilation(self) -> Iterator[None]:
        if time.monotonic() - self._end_time > _MAXIMUM_GAP_SECONDS:
            self._due_time = time.monotonic() + options.PROGRESS_DELAY
        yield
        self._end_time = time.monotonic()

    def show_if_due(self) -> None:
        if time.monotonic() > self._due_time and options.is_progress_shown():
            self._due_time = math.inf
            print(_MESSAGE, file=sys.stderr, flush=True)

"""Run tasks on threads that last only as long as the call, so that forking stays safe."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import numpy as np

from ..options import get_thread_count, track_progress
from .spec import BoolArray

# A signal handler that restarts system calls, as polars installs, would hide Ctrl-C from a wait
# that has no timeout.
_POLL_SECONDS = 0.1

_NEVER_CANCELLED = np.zeros(1, np.bool_)
_cancellation_flag = ContextVar[BoolArray | None]("pcareg_cancellation_flag", default=None)


def get_cancellation_flag() -> BoolArray:
    """Return the flag that kernels poll. It is set when the caller of `run_tasks` has left."""
    flag = _cancellation_flag.get()
    return _NEVER_CANCELLED if flag is None else flag


@contextlib.contextmanager
def run_serially(flag: BoolArray = _NEVER_CANCELLED) -> Iterator[None]:
    """Run nested tasks in the current thread, because a pool or Dask already schedules it."""
    token = _cancellation_flag.set(flag)
    try:
        yield
    finally:
        _cancellation_flag.reset(token)


def is_serial() -> bool:
    return _cancellation_flag.get() is not None


def run_tasks[Task, Value](
    function: Callable[[Task], Value],
    tasks: Sequence[Task],
    description: str | None = None,
    *,
    maximum_threads: int | None = None,
    are_short: bool = False,
    daemon: bool = True,
    on_timeout: Callable[[], object] = tuple,
) -> list[Value]:
    """Return each task's value, with a progress bar if there is a `description`.

    If the tasks `are_short`, so that they cannot delay Ctrl-C, the caller runs some of them. After
    an error or Ctrl-C it returns without waiting. Daemon threads let the process exit while a long
    solve is still running. `on_timeout` is called repeatedly while the caller waits.
    """
    if is_serial():
        return [function(task) for task in tasks]
    pending, values = deque(range(len(tasks))), dict[int, Value]()
    finished, cancelled = queue.SimpleQueue[BaseException | None](), np.zeros(1, np.bool_)

    def run_next_task() -> bool:
        try:
            index = pending.popleft()
        except IndexError:
            return False
        try:
            with run_serially(cancelled):
                values[index] = function(tasks[index])
        except BaseException as error:
            finished.put(error)
            return False
        finished.put(None)
        return True

    def run_pending_tasks() -> None:
        while not cancelled[0] and run_next_task():
            pass

    thread_count = min(get_thread_count(), len(tasks), maximum_threads or len(tasks))
    threads = [
        threading.Thread(target=run_pending_tasks, name=f"pcareg-{number}", daemon=daemon)
        for number in range(thread_count - are_short)
    ]
    try:
        for thread in threads:
            thread.start()
        for _ in track_progress(range(len(tasks)), description):
            if are_short and finished.empty():
                run_next_task()
            if (error := _wait_for_item(finished, on_timeout)) is not None:
                raise error
    finally:
        cancelled[0] = True
    for thread in threads:
        thread.join()
    return [values[index] for index in range(len(tasks))]


def _wait_for_item[Item](items: queue.SimpleQueue[Item], on_timeout: Callable[[], object]) -> Item:
    while True:
        try:
            return items.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            on_timeout()

"""Divide a pass into runs of windows, jobs for the SIMD lanes, and tasks for the threads."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .batches import split_series
from .data import Data, find_finite_targets, find_shared_valid_rows
from .moments.reader import BRANCHING_FACTOR
from .moments.state import get_state_size
from .planner import MINIMUM_THREADED_SECONDS, Plan, estimate_step_seconds
from .scans import FIRST_LENGTH, RUN_SIZE, SHARED_LENGTH, find_runs
from .spec import BoolArray, Bounds, IndexArray, OffsetArray, SolverOptions, StatusArray
from .threads import run_tasks
from .writer import FIRST_WINDOW, PANEL, STEP_COUNT

MINIMUM_TASK_SECONDS, TASK_SECONDS = 0.0002, 0.03
SCAN_TASK_SIZE = 1 << 20  # target values that one task scans for missing values
_MAXIMUM_CACHED_JOBS = 2048

# Whether a target has all, none or some of the rows that are valid for its panel in a run.
COMPLETE, EMPTY, PARTIALLY_MISSING = range(3)


class Tasks(NamedTuple):
    jobs: list[IndexArray]  # of each task
    seconds: float  # the approximate total
    level_count: int  # of the block table that the jobs are to read


def group_panels(data: Data, joint: bool) -> OffsetArray | None:
    """Return a number for each panel that is equal where the regressors and the weights are.

    It is None if no two panels can share a job.
    """
    inputs = data.x if data.weights is None else (*data.x, data.weights)
    if joint or data.shape[0] == 1 or any(len(p.values) >= len(p.indices) for p in inputs):
        return None
    groups = np.zeros(data.shape[0], np.int64)
    for part in inputs:
        groups = np.unique(groups * len(part.values) + part.indices, return_inverse=True)[1]
    return groups


def split_into_runs(bounds: Bounds, plan: Plan) -> IndexArray:
    """Return the runs of consecutive windows, as `find_runs` describes them."""
    sizes, window_count = plan.sizes, len(bounds.start)
    # Windows that advance by many blocks at a time, as pooled ones do, each read the block table.
    mean_advance = (int(bounds.end[-1]) - int(bounds.end[0])) / window_count
    maximum_rows = 16 * sizes.maximum_steps if mean_advance < 4 * sizes.block_length else 0
    limits = sizes.stack_depth, sizes.maximum_steps, maximum_rows
    runs = np.empty((window_count // 16 + 64, RUN_SIZE), np.int32)
    while (count := find_runs(bounds.start, bounds.end, *limits, runs)) > len(runs):
        runs = np.empty((count, RUN_SIZE), np.int32)
    return runs[:count]


def build_tasks(
    plan: Plan, data: Data, bounds: Bounds, runs: IndexArray, panel_groups: OffsetArray | None
) -> Tasks:
    classes, is_sequential = None, data.y.values.strides[2] == 8 and bounds.order is None
    if plan.workload.target_count > 1 and not plan.workload.options.joint:
        classes = _classify_targets(data, bounds, plan.workload.options, runs)
    is_small = len(runs) * plan.shape[0] * plan.shape[1] <= _MAXIMUM_CACHED_JOBS
    if classes is None and panel_groups is None and is_small:
        return _build_cached_tasks(plan, runs.tobytes(), is_sequential)
    return _build_tasks(plan, runs, is_sequential, classes, panel_groups)


@functools.lru_cache(64)
def _build_cached_tasks(plan: Plan, runs: bytes, is_sequential: bool) -> Tasks:
    """Building the jobs of a small call would take as long as running them."""
    return _build_tasks(plan, np.frombuffer(runs, np.int32).reshape(-1, RUN_SIZE), is_sequential)


def _build_tasks(
    plan: Plan,
    runs: IndexArray,
    is_sequential: bool,
    classes: StatusArray | None = None,
    panel_groups: OffsetArray | None = None,
) -> Tasks:
    """A task is whole tiles, so that the thread count cannot change which jobs share a tile."""
    width, tasks, seconds = plan.variant.width, [], 0.0
    step_count, window_length = runs[:, STEP_COUNT].mean(), runs[:, FIRST_LENGTH].mean()
    for jobs in _build_jobs(plan, runs, is_sequential, classes, panel_groups):
        workload = plan.workload._replace(target_count=(jobs.shape[1] - PANEL) // 2)
        tile_seconds = step_count * estimate_step_seconds(workload, plan.stages, width)
        tile_seconds += min(window_length, 1024) * workload.state_size * 2e-9
        total_seconds = math.ceil(len(jobs) / width) * tile_seconds
        task_seconds = min(max(total_seconds / 16, MINIMUM_TASK_SECONDS), TASK_SECONDS)
        size = width * max(1, int(task_seconds / tile_seconds))
        if total_seconds < MINIMUM_THREADED_SECONDS:
            size = max(len(jobs), 1)
        tasks += [jobs[i : i + size] for i in range(0, len(jobs), size)]
        seconds += total_seconds
    return Tasks(tasks, seconds, _count_table_levels(plan, runs))


def _count_table_levels(plan: Plan, runs: IndexArray) -> int:
    """Return how many levels of blocks to store, so that a job need not read a long window."""
    (panel_count, target_count, row_count), workload = plan.shape, plan.workload
    longest, block_length = int(runs[:, SHARED_LENGTH].max()), plan.sizes.block_length
    if longest < 4 * block_length or workload.options.row_capacity:
        return 0
    reads_per_job = 1 + any(stage.prepare_indices for stage in plan.stages)
    tiles_per_run = panel_count * target_count / workload.target_count / plan.variant.width
    reads_per_row = reads_per_job * tiles_per_run
    saved_reads = max(int(runs[:, SHARED_LENGTH].sum()) * reads_per_row, longest)
    saved_reads -= 2 * row_count * reads_per_row
    if saved_reads * (get_state_size(workload.regressor_count, 1) + 100) < 500_000:
        return 0
    return max(1, int(math.log(longest / block_length, BRANCHING_FACTOR)) + 1)


def _classify_targets(
    data: Data, bounds: Bounds, options: SolverOptions, runs: IndexArray
) -> StatusArray | None:
    """Return the class of each (panel, target, run), or None if all are COMPLETE."""
    if data.y.values.size < 2 * SCAN_TASK_SIZE and np.isfinite(data.y.values).all():
        return None
    classes = np.full((*data.shape[:2], len(runs)), COMPLETE, np.int8)
    first_windows = runs[:, FIRST_WINDOW]
    starts = np.minimum.reduceat(bounds.start, first_windows)
    ends = bounds.end[first_windows + runs[:, STEP_COUNT] - 1]
    boundaries = np.unique(np.concatenate([starts, ends, [0, data.shape[2]]]))
    first, end = np.searchsorted(boundaries, (starts, ends))

    def find_in_each_run(flags: BoolArray) -> BoolArray:
        if bounds.order is not None:
            flags = flags.take(bounds.order, axis=2)
        totals = np.zeros((*flags.shape[:2], len(boundaries)), np.int32)
        segments = np.logical_or.reduceat(flags, boundaries[:-1], axis=2)
        np.cumsum(segments, axis=2, out=totals[..., 1:])
        return totals[..., end] > totals[..., first]

    def classify_series(series: tuple[slice, slice]) -> None:
        part = data.select_series(*series)
        if not (is_finite := find_finite_targets(part)).all():
            valid = find_shared_valid_rows(part, options)
            has_missing = find_in_each_run(valid & ~is_finite)
            has_present = find_in_each_run(valid & is_finite)
            classes[series] = has_missing * np.where(has_present, PARTIALLY_MISSING, EMPTY)

    batches = list(split_series(data, SCAN_TASK_SIZE // max(data.shape[2], 1), False))
    if len(batches) > 1:
        run_tasks(classify_series, batches, are_short=True)
    else:
        classify_series(batches[0])
    return classes if classes.any() else None


def _build_jobs(
    plan: Plan,
    runs: IndexArray,
    is_sequential: bool,
    classes: StatusArray | None,
    panel_groups: OffsetArray | None,
) -> list[IndexArray]:
    """Return the jobs of several targets that have the same valid rows, and those of one target.

    Jobs are sorted by size, since the lanes of a tile wait for each other.
    """
    (panel_count, target_count, _), q = plan.shape, plan.workload.target_count
    groups = (np.arange(panel_count) if panel_groups is None else panel_groups).repeat(target_count)
    series = np.argsort(groups, kind="stable")
    groups, entries = groups[series], np.array(np.divmod(series, target_count), np.int32).T
    runs = runs[np.lexsort((runs[:, FIRST_LENGTH], runs[:, STEP_COUNT]))]

    def assemble_jobs(run_indices: OffsetArray, members: OffsetArray) -> IndexArray:
        if is_sequential and len(members) > len(runs):
            # Each series' jobs of one size follow each other, so that memory is read in order.
            sizes = runs[:, [FIRST_LENGTH, STEP_COUNT]]
            size_ranks = np.append(0, (sizes[1:] != sizes[:-1]).any(axis=1).cumsum())
            order = np.argsort(size_ranks[run_indices] * len(series) + members[:, 0], kind="stable")
            run_indices, members = run_indices[order], members[order]
        own_entries = entries.take(members, axis=0).reshape(len(members), 2 * members.shape[1])
        return np.hstack([runs[:, :PANEL].take(run_indices, axis=0), own_entries])

    if classes is None:
        members = _split_into_target_groups(groups, q)
        run_indices = np.arange(len(runs)).repeat(len(members))
        return [assemble_jobs(run_indices, np.tile(members, (len(runs), 1)))]
    run_numbers = np.argsort(runs[:, FIRST_WINDOW]).argsort()
    by_run = classes.reshape(len(series), -1)[series].T[run_numbers]
    target_groups = []
    for target_class in COMPLETE, EMPTY:
        run_indices, indices = np.nonzero(by_run == target_class)
        members = _split_into_target_groups(run_indices * panel_count + groups[indices], q)
        target_groups.append(assemble_jobs(run_indices[members[:, 0]], indices[members]))
    run_indices, indices = np.nonzero(by_run == PARTIALLY_MISSING)
    return [np.concatenate(target_groups), assemble_jobs(run_indices, indices[:, np.newaxis])]


def _split_into_target_groups(keys: OffsetArray, size: int) -> OffsetArray:
    """Return rows of `size` indices whose sorted `keys` are equal.

    Where fewer remain, the last index is repeated, because all the jobs of a task have one size.
    """
    first, end = np.searchsorted(keys, keys), np.searchsorted(keys, keys, "right")
    first_members = np.flatnonzero((np.arange(len(keys)) - first) % size == 0)
    members = first_members[:, np.newaxis] + np.arange(size)
    return np.minimum(members, end[first_members, np.newaxis] - 1)

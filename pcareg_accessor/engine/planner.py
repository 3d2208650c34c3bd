"""Choose the sizes of a pass, and split it into jobs. A job is the work of one SIMD lane."""

import math
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from .compiler.simd import HAS_AVX512
from .moments.reader import BRANCHING_FACTOR
from .moments.state import get_state_size
from .scans import find_runs
from .spec import (
    BoolArray,
    Bounds,
    Data,
    ExecutionPlan,
    IndexArray,
    KernelVariant,
    SolverOptions,
    StatusArray,
    Workload,
    find_shared_valid_rows,
)
from .writer import FIRST_WINDOW, PANEL, STEP_COUNT, TARGETS

STACK_BYTES = 24 << 20  # for each thread
BLOCK_TABLE_BYTES = 32 << 20
PENDING_BYTES = 4 << 20  # of outputs that await their write
ROW_CACHE_BYTES = 1 << 20
MAXIMUM_WRITE_INTERVAL = 32
MAXIMUM_STACK_DEPTH = 256
# Below this, starting threads costs more than they save.
MINIMUM_THREADED_SECONDS = 0.001
_SECONDS_PER_OPERATION = frozendict({16: 1e-9, 8: 5e-10, 1: 2e-10})  # by SIMD width

# Whether a target has all, none or some of the rows that are valid for its panel in a run.
COMPLETE, EMPTY, PARTIALLY_MISSING = range(3)


def choose_variant(workload: Workload) -> KernelVariant:
    """More regressors get fewer lanes, so that the matrices of all lanes stay in cache.

    A solver that does many operations for each matrix entry gains from lanes for longer.
    """
    k = workload.regressor_count
    if k == 1:  # its few values then stay in registers
        return KernelVariant(16 if HAS_AVX512 else 8, k=1)
    if k < 24:
        return KernelVariant(16)
    is_compute_bound = workload.solver.estimate_cost(k, 1, workload.options) > 32 * k * k
    return KernelVariant(8 if k < (256 if is_compute_bound else 120) else 1)


def choose_targets_per_job(data: Data, solver: ModuleType, options: SolverOptions) -> int:
    """Return enough targets to amortise the regressors' cost. More would overflow the cache."""
    k, target_count = data.x.shape[1], data.y.shape[1]
    if options.joint or target_count == 1:
        return target_count
    shared, with_one = (
        8 * get_state_size(k, q) + solver.estimate_cost(k, q, options) for q in (0, 1)
    )
    maximum_count = min(max(min(4 + 2 * k, 8), 3 * shared // (with_one - shared)), 256)
    return math.ceil(target_count / math.ceil(target_count / maximum_count))


def estimate_step_seconds(workload: Workload, stages: Sequence[ModuleType], width: int) -> float:
    """Return the approximate time of one window in every lane."""
    state_size = get_state_size(workload.regressor_count, workload.target_count)
    cost = 8 * state_size + sum(stage.estimate_cost(workload) for stage in stages)
    return cost * _SECONDS_PER_OPERATION[width]


def build_execution_plan(
    data: Data, window_count: int, workload: Workload, width: int, step_seconds: float
) -> ExecutionPlan:
    k, q = workload.regressor_count, workload.target_count
    stack_capacity = STACK_BYTES // (8 * width * get_state_size(k, q))
    # The table's blocks lengthen until it fits.
    table_bytes = 8 * get_state_size(k, 1) * data.y.size
    block_length = max(32, 1 << (table_bytes // BLOCK_TABLE_BYTES).bit_length())
    depth = min(max(stack_capacity, 6), MAXIMUM_STACK_DEPTH)
    steps = max(MAXIMUM_STACK_DEPTH, 8 * block_length)
    # A pass with few jobs gets shorter ones, to fill one tile, or two if it is worth threads.
    series_count = len(data.y) * math.ceil(data.y.shape[1] / q)
    seconds = window_count * series_count / width * step_seconds
    lane_count = width * (2 if seconds > MINIMUM_THREADED_SECONDS else 1)
    if (job_count := series_count * math.ceil(window_count / depth)) < 4 * lane_count:
        runs_per_series = math.ceil(job_count / lane_count) * lane_count // series_count
        depth = steps = math.ceil(window_count / runs_per_series)
    write_interval = PENDING_BYTES // (8 * width * q * (workload.field_count + 1))
    return ExecutionPlan(
        stack_depth=min(depth, window_count),
        stack_capacity=stack_capacity,
        maximum_steps=min(steps, window_count),
        write_interval=max(1, min(MAXIMUM_WRITE_INTERVAL, write_interval)),
        block_length=block_length,
        cache_capacity=ROW_CACHE_BYTES // (8 * width * (k + q + 1)) if width > 1 else 0,
    )


def split_into_runs(bounds: Bounds, plan: ExecutionPlan) -> IndexArray:
    """Return the offsets of runs of consecutive windows."""
    offsets = np.empty(len(bounds.start) + 1, np.int32)
    # Windows that advance by many blocks at a time, as pooled ones do, each read the block table.
    mean_advance = (int(bounds.end[-1]) - int(bounds.end[0])) / len(bounds.end)
    maximum_rows = 16 * plan.maximum_steps if mean_advance < 4 * plan.block_length else 0
    sizes = plan.stack_depth, plan.maximum_steps, maximum_rows
    return offsets[: find_runs(bounds.start, bounds.end, *sizes, offsets) + 1]


def count_table_levels(
    data: Data, bounds: Bounds, plan: ExecutionPlan, runs: IndexArray, tile_fraction: float
) -> int:
    """Return how many levels of blocks to store, so that a job need not read a long window.

    `tile_fraction` is the number of times that a tile reads each run's rows.
    """
    if bounds.end[-1] < 4 * plan.block_length:
        return 0
    shared_lengths = bounds.end[runs[:-1]] - bounds.start[runs[1:] - 1]
    longest = int(shared_lengths.max())
    if longest < 4 * plan.block_length:
        return 0
    saved_reads = max(int(shared_lengths.sum()) * tile_fraction, longest)
    saved_reads -= 2 * data.y.shape[2] * tile_fraction
    if saved_reads * (get_state_size(data.x.shape[1], 1) + 100) < 500_000:
        return 0
    return max(1, int(math.log(longest / plan.block_length, BRANCHING_FACTOR)) + 1)


def classify_targets(
    data: Data, bounds: Bounds, options: SolverOptions, runs: IndexArray
) -> StatusArray:
    """Return COMPLETE, EMPTY or PARTIALLY_MISSING for each (panel, target, run)."""
    classes = np.full((*data.y.shape[:2], len(runs) - 1), COMPLETE, np.int8)
    present = np.isfinite(data.y)
    if present.all():
        return classes
    spans = bounds.start[runs[:-1]], bounds.end[runs[1:] - 1]
    boundaries = np.unique(np.concatenate([*spans, [0, present.shape[2]]]))
    first, end = np.searchsorted(boundaries, spans)

    def find_in_each_run(flags: BoolArray) -> BoolArray:
        if bounds.order is not None:
            flags = flags.take(bounds.order, axis=2)
        totals = np.zeros((*flags.shape[:2], len(boundaries)), np.int32)
        segments = np.logical_or.reduceat(flags, boundaries[:-1], axis=2)
        np.cumsum(segments, axis=2, out=totals[..., 1:])
        return totals[..., end] > totals[..., first]

    valid = find_shared_valid_rows(data, options)[:, np.newaxis]
    has_missing, has_present = find_in_each_run(valid & ~present), find_in_each_run(valid & present)
    classes[has_missing] = np.where(has_present[has_missing], PARTIALLY_MISSING, EMPTY)
    return classes


def build_jobs(
    classes: StatusArray, runs: IndexArray, lengths: IndexArray, targets_per_job: int
) -> list[IndexArray]:
    """Return jobs that bundle the targets with the same valid rows, and then single-target jobs.

    A short job repeats its last target. Jobs are sorted by size, since the lanes of a tile wait for
    each other; `lengths` is that of each run's first window.
    """
    step_counts = runs[1:] - runs[:-1]
    run_order = np.lexsort((lengths, step_counts))
    (panel_count, target_count, _), q = classes.shape, targets_per_job
    if q == 1 or not classes.any():
        bundle_count = -(-target_count // q)
        jobs = np.empty((len(run_order), panel_count, bundle_count, TARGETS + q), np.int32)
        jobs[..., FIRST_WINDOW] = runs[run_order, None, None]
        jobs[..., STEP_COUNT] = step_counts[run_order, None, None]
        jobs[..., PANEL] = np.arange(panel_count)[:, None]
        targets = np.minimum(np.arange(bundle_count * q), target_count - 1)
        jobs[..., TARGETS:] = targets.reshape(-1, q)
        return [jobs.reshape(-1, TARGETS + q)]

    def assemble_jobs(run_panels: IndexArray, targets: IndexArray) -> IndexArray:
        run, panel = run_order[run_panels // panel_count], run_panels % panel_count
        return np.column_stack([runs[run], step_counts[run], panel, targets]).astype(np.int32)

    by_run_panel = classes.transpose(2, 0, 1)[run_order].reshape(-1, target_count)
    bundles = []
    for target_class in COMPLETE, EMPTY:
        run_panels, targets = np.nonzero(by_run_panel == target_class)
        first = np.searchsorted(run_panels, run_panels)
        end = np.searchsorted(run_panels, run_panels, "right")
        leaders = np.flatnonzero((np.arange(len(run_panels)) - first) % q == 0)
        members = np.minimum(leaders[:, None] + np.arange(q), end[leaders, None] - 1)  # type: ignore[index]
        bundles.append(assemble_jobs(run_panels[leaders], targets[members]))
    return [np.concatenate(bundles), assemble_jobs(*np.nonzero(by_run_panel == PARTIALLY_MISSING))]


def sort_jobs_by_series(jobs: IndexArray, runs: IndexArray, lengths: IndexArray) -> IndexArray:
    """Bring each series' jobs of one size together, so that memory is accessed sequentially."""
    job_lengths = lengths[runs.searchsorted(jobs[:, FIRST_WINDOW])]
    return jobs[np.lexsort((jobs[:, TARGETS], jobs[:, PANEL], job_lengths, jobs[:, STEP_COUNT]))]

"""Run a program over data: plan the pass, allocate its result, and dispatch its tasks."""

import threading
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from ..limits import get_memory_limit
from . import batches, jobs, kernel, planner, workspace
from .data import Data
from .moments.reader import BRANCHING_FACTOR, COLUMN_COUNT, LEVELS, NUMERIC, RowArrays
from .moments.state import get_state_size
from .planner import Plan
from .program import Program
from .rounding import remove_residues
from .scans import FIRST_LENGTH, RUN_SIZE
from .spec import OK, STATUS_COUNT, Bounds, FloatArray, IndexArray, OffsetArray, Result, StatusArray
from .stages import block_table
from .threads import get_cancellation_flag, run_tasks
from .writer import FIRST_WINDOW, STEP_COUNT, Destination

MAXIMUM_STAGE_INDICES = 1 << 23  # that are prepared at once

# A kernel takes an empty array in place of None.
_NO_INDICES, _NO_FLOATS = np.empty(0, np.int32), np.empty(0)
_NO_STAGE_INDICES = np.empty((0, 0, 0, 0), np.int32)
_NO_STATUSES = np.empty((0, 0, 0), np.int8)


def run_engine(data: Data, bounds: Bounds, program: Program) -> Result:
    """Fit every window for every target, in batches if the stages' indices are too large."""
    window_count = len(bounds.start)
    if window_count and 2 * (bounds.end[-1] - bounds.start[0]) < data.shape[2]:
        # Scans for missing values then skip the rows that no window has, as under `at`.
        data, local = batches.select_windows(data, bounds, batches.FULL_SLICE)
        bounds = local._replace(output_indices=bounds.output_indices)
    if not (index_count := program.index_count):
        return _run_pass(data, bounds, program)
    series_count = MAXIMUM_STAGE_INDICES // (index_count * window_count + data.shape[2] + 1)
    series = batches.split_series(data, series_count, program.options.joint)
    spans = batches.split_range(window_count, MAXIMUM_STAGE_INDICES // index_count)
    status_counts = np.zeros(STATUS_COUNT, np.int64)

    def run_batch(batch: batches.Batch) -> tuple[list[FloatArray], slice | IndexArray]:
        values, statuses, counts = _run_pass(*batches.select_batch(data, bounds, batch), program)
        status_counts[:] += cast(list[int], counts)
        arrays = [values] if statuses is None else [values, cast(FloatArray, statuses)]
        return arrays, batches.get_output_indices(bounds, batch.span)

    listed = [batches.Batch(*pair, span) for pair in series for span in spans]
    values, *statuses = batches.run_batches(run_batch, listed, (*data.shape[:2], window_count))
    codes = cast(StatusArray, statuses[0]) if statuses else None
    return Result(values, codes, status_counts.tolist())


def _run_pass(data: Data, bounds: Bounds, program: Program) -> Result:
    """Testing every value for residues would slow all passes, so the rare one starts again."""
    result = _fit_windows(data, bounds, program, stops_at_residues=True)
    return result or cast(Result, _fit_windows(remove_residues(data), bounds, program, False))


def _fit_windows(
    data: Data, bounds: Bounds, program: Program, stops_at_residues: bool
) -> Result | None:
    shape, window_count = data.shape, len(bounds.start)
    result_shape = shape[0], 1 if program.first_target_only else shape[1], window_count
    values = np.empty((len(program.fields), *result_shape))
    statuses = np.empty(result_shape, np.int8) if program.with_statuses else None
    if not (fit_count := shape[0] * shape[1] * window_count):
        return Result(values, statuses, [0] * STATUS_COUNT)
    panel_groups = jobs.group_panels(data, program.options.joint)
    group_count = shape[0] if panel_groups is None else int(panel_groups.max()) + 1
    # Two windows are sampled, since either may be the short first window of a group.
    middle, start, end = window_count // 2, bounds.start, bounds.end
    window_length = int(max(end[middle] - start[middle], end[-1] - start[-1]))
    group_size = shape[0] * shape[1] // group_count
    plan = planner.build_plan(
        program, shape, data.regressor_count, group_size, window_count, window_length
    )
    tasks = jobs.build_tasks(plan, data, bounds, jobs.split_into_runs(bounds, plan), panel_groups)
    table = _NO_TABLE
    if tasks.level_count:
        table = _build_block_table(plan, data, bounds, panel_groups, tasks.level_count)
    indices = _NO_INDICES if bounds.output_indices is None else bounds.output_indices
    destination = Destination(
        indices, program.fields, values, _NO_STATUSES if statuses is None else statuses
    )
    counts = _run_plan(plan, data, bounds, table, tasks, destination, "windows", stops_at_residues)
    if counts is None:
        return None
    counts[OK] = fit_count - sum(counts)
    return Result(values, statuses, counts)


class _BlockTable(NamedTuple):
    moments: FloatArray  # (source, moment, panel, target, block), with the blocks by level
    level_count: int


_NO_TABLE = _BlockTable(np.empty((0, 0, 0, 0, 0)), 0)


def _build_block_table(
    plan: Plan, data: Data, bounds: Bounds, panel_groups: OffsetArray | None, level_count: int
) -> _BlockTable:
    """Return the moments of aligned blocks of rows. Each level is merged from those below it."""
    size = get_state_size(plan.workload.regressor_count, 1)
    lengths = [plan.sizes.block_length * BRANCHING_FACTOR**i for i in range(level_count)]
    counts = [data.shape[2] // length for length in lengths]
    source_count = max(stage.source_count for stage in plan.stages)
    moments = np.zeros((source_count, *data.shape[:2], sum(counts), size)).transpose(0, 4, 1, 2, 3)
    layout, fields = plan.workload.output_layout, np.arange(size, dtype=np.int32)
    workload = plan.workload._replace(output_layout=layout._replace(size=size), field_count=size)
    sizes = plan.sizes._replace(write_interval=1)
    for source, level in product(range(source_count), range(level_count)):
        if source != LEVELS and not workload.options.joint:
            # A difference reaches back to the previous valid row, which can differ by target.
            workload = workload._replace(target_count=1)
        own_plan = planner.compile_plan(
            plan.shape, workload, [block_table.STAGE], plan.variant, sizes, source
        )
        edges = np.arange(counts[level] + 1, dtype=np.int32) * lengths[level]
        blocks = bounds._replace(start=edges[:-1], end=edges[1:])
        runs = np.zeros((counts[level], RUN_SIZE), np.int32)
        runs[:, FIRST_WINDOW], runs[:, STEP_COUNT] = np.arange(counts[level]), 1
        runs[:, FIRST_LENGTH] = lengths[level]
        tasks = jobs.build_tasks(own_plan, data, blocks, runs, panel_groups)
        values = moments[source, ..., sum(counts[:level]) :]
        destination = Destination(_NO_INDICES, fields, values, _NO_STATUSES)
        _run_plan(own_plan, data, blocks, _BlockTable(moments, level), tasks, destination)
    return _BlockTable(moments, level_count)


def _describe_rows(data: Data, bounds: Bounds, table: _BlockTable, target_count: int) -> RowArrays:
    arrays, parts, categories = [], data.parts, _NO_INDICES
    is_contiguous = bounds.order is None and data.member_count == 1
    for values, _ in parts:
        shape, strides = values.shape, values.strides
        time_stride, member_stride = strides[2] * (shape[2] > 1), strides[3] * (shape[3] > 1)
        address = values.__array_interface__["data"][0]
        arrays.append([address, strides[0], strides[1], time_stride, member_stride, shape[1]])
        is_contiguous &= time_stride == 8
    if data.indicator_counts:
        listed = list[int]()
        for array, count in zip(arrays, data.indicator_counts, strict=False):
            listed += range(count) if count else [NUMERIC] * array[COLUMN_COUNT]
            array[COLUMN_COUNT] = count or array[COLUMN_COUNT]
        listed += [NUMERIC] * (target_count + 1)
        categories, is_contiguous = np.array(listed, np.int32), False
    return RowArrays(
        np.array(arrays, np.int64),
        np.array([part.indices for part in parts], np.int32),
        categories,
        data.time_count * data.member_count,
        data.member_count,
        data.weights is not None,
        is_contiguous,
        _NO_INDICES if bounds.order is None else bounds.order,
        _NO_FLOATS if bounds.decay_times is None else bounds.decay_times,
        bounds.halflife,
        *table,
    )


def _run_plan(
    plan: Plan,
    data: Data,
    bounds: Bounds,
    table: _BlockTable,
    tasks: jobs.Tasks,
    destination: Destination,
    description: str | None = None,
    stops_at_residues: bool = False,
) -> list[int] | None:
    """Fill the `destination`. Return the count of each status but OK, or None if it stopped."""
    options, functions = plan.workload.options, (stage.prepare_indices for stage in plan.stages)
    stage_indices = [prepare(data, bounds, options) for prepare in functions if prepare]
    first, second, third = stage_indices + [_NO_STAGE_INDICES] * (3 - len(stage_indices))
    too_few_times = _NO_INDICES if bounds.has_too_few_times is None else bounds.has_too_few_times
    windows = kernel.Windows(bounds.start, bounds.end, too_few_times, (first, second, third))
    # The kernel has only the addresses of `data`. After Ctrl-C, threads may outlive this call, so
    # the closure holds the arrays too.
    inputs = data, _describe_rows(data, bounds, table, plan.workload.target_count)
    workspaces: dict[int, workspace.Workspace] = {}
    stopped: list[bool] = []  # not empty once a task has stopped early

    def run_task(task_jobs: IndexArray) -> OffsetArray:
        if (thread := threading.get_ident()) not in workspaces:
            workspaces[thread] = workspace.acquire_workspace(plan.workspace_size)
        counts, address = np.zeros(STATUS_COUNT, np.int64), workspaces[thread].address
        task = kernel.Task(task_jobs, counts, get_cancellation_flag(), stops_at_residues)
        arguments = inputs[1], windows, destination, plan.compiled, task, address
        if not stopped and not plan.run_jobs(*arguments):
            stopped.append(True)
        return counts

    if tasks.seconds < planner.MINIMUM_THREADED_SECONDS:
        counts = list(map(run_task, tasks.jobs))
    else:
        counts = run_tasks(
            run_task,
            tasks.jobs,
            description,
            maximum_threads=max(1, get_memory_limit() // (32 * plan.workspace_size)),
            are_short=tasks.seconds < 2 * jobs.TASK_SECONDS * len(tasks.jobs),
        )
    for used in workspaces.values():
        workspace.release_workspace(used)
    return None if stopped else sum(counts[1:], counts[0]).tolist()

"""Run one pass of the engine: plan it, compile what it needs, and dispatch its tasks to threads."""

import functools
import importlib
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from types import ModuleType
from typing import cast

import numpy as np

from ..limits import check_memory, get_memory_limit
from . import batches, kernel, pairs, planner, workspace
from .compiler.jit import compile_entry_point, compile_to_address
from .context import call_solver, call_stage
from .moments.reader import BRANCHING_FACTOR, LEVELS, RowArrays, call_transform_row
from .moments.sliding import advance_aggregator, call_advance_aggregator
from .moments.state import get_state_size
from .moments.transforms import transform_row
from .spec import (
    OK,
    STATUS_COUNT,
    Bounds,
    Data,
    ExecutionPlan,
    FloatArray,
    IndexArray,
    KernelVariant,
    OffsetArray,
    Request,
    Result,
    StatusArray,
    Workload,
)
from .stages import block_table
from .threads import get_cancellation_flag, run_tasks
from .writer import TARGETS, Destination

MINIMUM_TASK_SECONDS, TASK_SECONDS = 0.0002, 0.03
SCAN_TASK_SIZE = 1 << 20  # target values that one task scans for gaps
MAXIMUM_STAGE_INDICES = 1 << 23  # that are prepared at once

_NO_INDICES = np.empty(0, np.int32)
_NO_STAGE_INDICES = np.empty((0, 0, 0, 0), np.int32)
_NO_STATUSES = np.empty((0, 0, 0), np.int8)
_NO_FLOATS = [np.empty((0,) * dimension_count) for dimension_count in range(6)]


_import_module = functools.cache(importlib.import_module)


def run_engine(data: Data, bounds: Bounds, request: Request) -> Result:
    """Fit every window for every target."""
    panel_count, target_count, _ = data.y.shape
    shape = panel_count, 1 if request.first_target_only else target_count, len(bounds.start)
    values = np.empty((len(request.fields), *shape))
    statuses = np.empty(shape, np.int8) if request.with_statuses else None
    if not (fit_count := panel_count * target_count * len(bounds.start)):
        return Result(values, statuses, np.zeros(STATUS_COUNT, np.int64))
    run = _run_pairs if pairs.is_paired(data) else _run_batches
    status_counts = run(data, bounds, request, values, statuses)
    status_counts[OK] = fit_count - sum(status_counts.tolist()[OK + 1 :])
    return Result(values, statuses, status_counts)


def _run_pairs(
    data: Data, bounds: Bounds, request: Request, values: FloatArray, statuses: StatusArray | None
) -> OffsetArray:
    """Copy a few pairs at a time, and only the rows that the windows span."""
    rows, local = batches.select_windows(bounds, batches.EVERYTHING)
    data, local = (
        batches.select_rows(data, rows),
        local._replace(output_indices=bounds.output_indices),
    )

    def run_bundles(bundles: IndexArray) -> OffsetArray:
        part = run_engine(pairs.load_bundles(data, bundles), local, request)
        values[:, bundles, 0] = part.values
        if statuses is not None:
            statuses[bundles, 0] = cast(StatusArray, part.statuses)
        return cast(OffsetArray, part.status_counts)

    first, *others = pairs.split_into_bundles(data)  # the first compiles, on the caller's thread
    first_counts = run_bundles(first)
    return sum(run_tasks(run_bundles, others, "pairs"), first_counts)


def _run_batches(
    data: Data, bounds: Bounds, request: Request, values: FloatArray, statuses: StatusArray | None
) -> OffsetArray:
    """Run one pass, or several if the stages' indices would otherwise take too much memory."""
    (panel_count, target_count, row_count), window_count = data.y.shape, len(bounds.start)
    stages, listed = [_import_module(name) for name in request.stages], []
    if index_count := sum(vars(stage).get("INDEX_COUNT", 0) for stage in stages):
        series_count = MAXIMUM_STAGE_INDICES // (index_count * window_count + row_count)
        series = batches.split_series(
            panel_count, target_count, series_count, request.options.joint
        )
        ranges = batches.split_range(window_count, MAXIMUM_STAGE_INDICES // index_count)
        listed = [batches.Batch(*pair, windows) for pair in series for windows in ranges]
    if len(listed) <= 1:
        return _run_pass(data, bounds, request, stages, values, statuses)
    status_counts = np.zeros(STATUS_COUNT, np.int64)
    for batch in listed:
        part = run_engine(*batches.select_batch(data, bounds, batch), request)
        windows = batches.get_output_indices(bounds, batch.windows)
        values[:, batch.panels, batch.targets, windows] = part.values
        if statuses is not None:
            statuses[batch.panels, batch.targets, windows] = cast(StatusArray, part.statuses)
        status_counts += cast(OffsetArray, part.status_counts)
    return status_counts


def _run_pass(
    data: Data,
    bounds: Bounds,
    request: Request,
    stages: Sequence[ModuleType],
    values: FloatArray,
    statuses: StatusArray | None,
) -> OffsetArray:
    window_count = len(bounds.start)
    samples = window_count // 2, window_count - 1  # either may be a group's first window
    solver = _import_module(request.solver)
    workload = Workload(
        data.x.shape[1],
        planner.choose_targets_per_job(data, solver, request.options),
        float(max(bounds.end[i] - bounds.start[i] for i in samples)),
        solver,
        request.options,
        request.layout,
        len(request.fields),
    )
    variant = planner.choose_variant(workload)
    step_seconds = planner.estimate_step_seconds(workload, stages, variant.width)
    plan = planner.build_execution_plan(data, window_count, workload, variant.width, step_seconds)
    runs = planner.split_into_runs(bounds, plan)
    engine_pass = _Pass(data, bounds, workload, variant, plan, stages, _NO_FLOATS[5])
    reads = 1 + any("prepare_indices" in vars(stage) for stage in stages)
    tile_fraction = reads * math.prod(data.y.shape[:2]) / workload.target_count / variant.width
    if level_count := planner.count_table_levels(data, bounds, plan, runs, tile_fraction):
        table = engine_pass.build_block_table(level_count)
        engine_pass = replace(engine_pass, plan=plan._replace(level_count=level_count), table=table)
    return engine_pass.run(runs, request.fields, values, statuses, "windows")


@dataclass(frozen=True)
class _Pass:
    data: Data
    bounds: Bounds
    workload: Workload
    variant: KernelVariant
    plan: ExecutionPlan
    stages: Sequence[ModuleType]
    table: FloatArray
    source: int = LEVELS

    @property
    def source_count(self) -> int:
        return max(self.source + 1, *(vars(stage).get("SOURCE_COUNT", 1) for stage in self.stages))

    @property
    def is_contiguous(self) -> bool:
        """Whether each series' sorted rows are consecutive in memory."""
        return self.bounds.order is None and all(a is None or a.strides[-1] == 8 for a in self.data)

    def build_block_table(self, level_count: int) -> FloatArray:
        """Return the moments of aligned blocks of rows. Each level is merged from those below."""
        panel_count, target_count, row_count = self.data.y.shape
        size = get_state_size(self.workload.regressor_count, 1)
        lengths = [self.plan.block_length * BRANCHING_FACTOR**i for i in range(level_count)]
        counts = [row_count // length for length in lengths]
        shape = self.source_count, panel_count, target_count, sum(counts), size
        table = np.zeros(shape).transpose(0, 4, 1, 2, 3)
        workload = self.workload._replace(
            layout=self.workload.layout._replace(size=size), field_count=size
        )
        for source, level in product(range(self.source_count), range(level_count)):
            if source != LEVELS and not workload.options.joint:
                workload = workload._replace(target_count=1)  # the row before a block may differ
            runs = np.arange(counts[level] + 1, dtype=np.int32)
            edges = runs * lengths[level]
            bounds = self.bounds._replace(start=edges[:-1], end=edges[1:], output_indices=None)
            plan = self.plan._replace(level_count=level, write_interval=1)
            level_pass = _Pass(
                self.data, bounds, workload, self.variant, plan, [block_table], table, source
            )
            level_pass.run(
                runs, np.arange(size, dtype=np.int32), table[source, ..., sum(counts[:level]) :]
            )
        return table

    def run(
        self,
        runs: IndexArray,
        fields: IndexArray,
        values: FloatArray,
        statuses: StatusArray | None = None,
        description: str | None = None,
    ) -> OffsetArray:
        """Fill `values` and `statuses`, and return the count of each status but OK."""
        data, bounds, workload, variant = self.data, self.bounds, self.workload, self.variant
        sizes = [owner.get_workspace_size(workload, self.plan) for owner in (kernel, *self.stages)]
        _, *stage_offsets, vector_count = workspace.compute_offsets(sizes)
        workspace_bytes = 8 * variant.width * vector_count
        check_memory(workspace_bytes, "The workspace of one thread")
        run_jobs = compile_entry_point(kernel.run_jobs, variant)
        solver = compile_to_address(workload.solver.solve, call_solver, variant)
        aggregator = compile_to_address(advance_aggregator, call_advance_aggregator, variant)
        transform = (
            compile_to_address(transform_row, call_transform_row, variant)
            if self.source_count > 1
            else 0
        )
        stage_table, stage_indices = self._prepare_stages(stage_offsets)
        rows = RowArrays(
            data.x,
            data.y,
            _NO_FLOATS[2] if data.weights is None else data.weights,
            _NO_INDICES if bounds.order is None else bounds.order,
            _NO_FLOATS[1] if bounds.decay_times is None else bounds.decay_times,
            self.table,
            bounds.halflife,
            self.is_contiguous,
        )
        indices = _NO_INDICES if bounds.output_indices is None else bounds.output_indices
        statuses = _NO_STATUSES if statuses is None else statuses
        is_short = _NO_INDICES if bounds.is_short is None else bounds.is_short
        windows = kernel.Windows(bounds.start, bounds.end, is_short)
        destination = Destination(indices, fields, values, statuses)
        settings = workload.options, workload.layout, self.plan
        program = kernel.Program(
            *settings,
            solver,
            aggregator,
            transform,
            self._compile_hooks(),
            self.source,
            stage_table,
            stage_indices,
        )
        workspaces: dict[int, workspace.Workspace] = {}

        def run_task(jobs: IndexArray) -> OffsetArray:
            if (thread := threading.get_ident()) not in workspaces:
                workspaces[thread] = workspace.acquire_workspace(workspace_bytes // 8)
            task = kernel.Task(jobs, np.zeros(STATUS_COUNT, np.int64), get_cancellation_flag())
            run_jobs(rows, windows, destination, program, task, workspaces[thread].address)
            return task.status_counts

        tasks, seconds = self._build_tasks(runs)
        if seconds < planner.MINIMUM_THREADED_SECONDS:
            counts = [run_task(jobs) for jobs in tasks]
        else:
            counts = run_tasks(
                run_task,
                tasks,
                description,
                maximum_threads=max(1, get_memory_limit() // (4 * workspace_bytes)),
                are_short=seconds < 2 * TASK_SECONDS * len(tasks),
            )
        for used in workspaces.values():
            workspace.release_workspace(used)
        return sum(counts[1:], counts[0])

    def _compile_hooks(self) -> tuple[int, int]:
        addresses = [0, 0]
        for stage in self.stages:
            for i, (name, prototype) in enumerate(vars(stage).get("SOLVER_HOOKS", {}).items()):
                if hook := getattr(self.workload.solver, name, None):
                    addresses[i] = compile_to_address(hook, prototype, self.variant)
        return addresses[0], addresses[1]

    def _prepare_stages(
        self, offsets: Sequence[int]
    ) -> tuple[OffsetArray, tuple[IndexArray, IndexArray, IndexArray]]:
        table, indices = [], [_NO_STAGE_INDICES] * 3
        unused_slots = iter(range(len(indices)))
        for stage, offset in zip(self.stages, offsets, strict=True):
            slot = next(unused_slots) if "prepare_indices" in vars(stage) else -1
            if slot >= 0:
                indices[slot] = stage.prepare_indices(self.data, self.bounds, self.workload.options)
            table.append(
                (compile_to_address(stage.run_stage, call_stage, self.variant), offset, slot)
            )
        return np.array(table, np.int64), (indices[0], indices[1], indices[2])

    def _build_tasks(self, runs: IndexArray) -> tuple[list[IndexArray], float]:
        """Return lists of jobs, and their approximate total time.

        Tasks are whole tiles, so that the thread count cannot change which jobs share a tile.
        """
        width, q = self.variant.width, self.workload.target_count
        lengths = self.bounds.end[runs[:-1]] - self.bounds.start[runs[:-1]]
        step_count, window_length = int(runs[-1]) / len(lengths), int(lengths.sum()) / len(lengths)
        tasks, seconds = [], 0.0
        for jobs in planner.build_jobs(self._classify_targets(runs), runs, lengths, q):
            if self.is_contiguous and len(jobs) > len(lengths):
                jobs = planner.sort_jobs_by_series(jobs, runs, lengths)
            workload = self.workload._replace(target_count=jobs.shape[1] - TARGETS)
            tile_seconds = step_count * planner.estimate_step_seconds(workload, self.stages, width)
            state_size = get_state_size(workload.regressor_count, workload.target_count)
            tile_seconds += min(window_length, 1024) * state_size * 2e-9
            tile_count = math.ceil(len(jobs) / width)
            task_seconds = min(
                max(tile_count * tile_seconds / 16, MINIMUM_TASK_SECONDS), TASK_SECONDS
            )
            size = width * max(1, int(task_seconds / tile_seconds))
            if tile_count * tile_seconds < planner.MINIMUM_THREADED_SECONDS:
                size = max(len(jobs), 1)
            tasks += [jobs[i : i + size] for i in range(0, len(jobs), size)]
            seconds += tile_count * tile_seconds
        return tasks, seconds

    def _classify_targets(self, runs: IndexArray) -> StatusArray:
        data, y = self.data, self.data.y
        if self.workload.target_count == 1 or self.workload.options.joint:
            return np.full((*y.shape[:2], len(runs) - 1), planner.COMPLETE, np.int8)
        if y.size < 2 * SCAN_TASK_SIZE:
            return planner.classify_targets(data, self.bounds, self.workload.options, runs)
        parts = np.array_split(y, min(y.size // SCAN_TASK_SIZE, y.shape[1]), axis=1)
        classes = run_tasks(
            lambda part: planner.classify_targets(
                data._replace(y=part), self.bounds, self.workload.options, runs
            ),
            parts,
            are_short=True,
        )
        return np.concatenate(classes, axis=1)

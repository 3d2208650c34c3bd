"""Choose a pass's kernel variant and buffer sizes, and compile what it calls."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..limits import check_memory
from . import kernel, workspace
from .compiler.jit import compile_entry_point, compile_to_address
from .compiler.simd import HAS_AVX512
from .context import call_describe_interval, call_solver, call_stage
from .moments.reader import LEVELS, call_transform_row
from .moments.sliding import advance_aggregator, call_advance_aggregator
from .moments.state import get_state_size
from .moments.transforms import transform_row
from .program import Program, Stage, Workload
from .spec import BufferSizes, KernelVariant

STACK_BYTES = 24 << 20  # for each thread
BLOCK_TABLE_BYTES = 32 << 20
PENDING_BYTES = 4 << 20  # of outputs that await their write
ROW_CACHE_BYTES = 1 << 20
MAXIMUM_WRITE_INTERVAL = 32
MAXIMUM_STACK_DEPTH = 256
ROW_SOLVER_STEPS = 16
# Below this, starting threads costs more than they save.
MINIMUM_THREADED_SECONDS = 0.001
_SECONDS_PER_OPERATION = frozendict({16: 1e-9, 8: 5e-10, 1: 2e-10})  # by SIMD width


@dataclass(frozen=True, eq=False)
class Plan:
    """A compiled program for data of one shape."""

    shape: tuple[int, int, int]  # panels, targets, rows
    workload: Workload
    stages: Sequence[Stage]
    variant: KernelVariant
    sizes: BufferSizes
    run_jobs: Callable[..., object]
    compiled: kernel.CompiledProgram
    workspace_size: int  # floats for each thread


@functools.lru_cache(64)
def build_plan(
    program: Program,
    shape: tuple[int, int, int],
    regressor_count: int,
    group_size: int,
    window_count: int,
    window_length: int,
) -> Plan:
    """`group_size` is the mean number of series that have the same regressors and weights."""
    workload = Workload(
        regressor_count,
        _choose_targets_per_job(program, regressor_count, group_size),
        window_length,
        program.solver,
        program.options,
        program.output_layout,
        len(program.fields),
    )
    variant = KernelVariant(1) if program.options.row_capacity else choose_variant(workload)
    step_seconds = estimate_step_seconds(workload, program.stages, variant.width)
    sizes = _choose_buffer_sizes(shape, window_count, workload, variant.width, step_seconds)
    return compile_plan(shape, workload, program.stages, variant, sizes)


def choose_variant(workload: Workload) -> KernelVariant:
    """More regressors get fewer lanes, so that the matrices of all lanes stay in cache.

    A solver that does many operations for each matrix entry gains from lanes for longer.
    """
    k = workload.regressor_count
    if k == 1:  # with k a constant, the few moments stay in registers
        return KernelVariant(16 if HAS_AVX512 else 8, k=1)
    if k < 24:
        return KernelVariant(16)
    is_compute_bound = workload.solver.estimate_cost(k, 1, workload.options) > 32 * k * k
    return KernelVariant(8 if k < (256 if is_compute_bound else 120) else 1)


def _choose_targets_per_job(program: Program, k: int, group_size: int) -> int:
    """Return enough targets to amortise the regressors' cost. More would overflow the cache."""
    if program.options.joint or group_size == 1:
        return group_size
    shared, with_one = (
        8 * get_state_size(k, q) + program.solver.estimate_cost(k, q, program.options)
        for q in (0, 1)
    )
    maximum_count = min(max(min(4 + 2 * k, 8), 3 * shared // (with_one - shared)), 256)
    return math.ceil(group_size / math.ceil(group_size / maximum_count))


def estimate_step_seconds(workload: Workload, stages: Sequence[Stage], width: int) -> float:
    """Return the approximate time of one window in every lane."""
    cost = 8 * workload.state_size + sum(
        stage.estimate_cost(workload) for stage in stages if not stage.needs_rank_deficiency
    )
    return cost * _SECONDS_PER_OPERATION[width]


def _choose_buffer_sizes(
    shape: tuple[int, int, int],
    window_count: int,
    workload: Workload,
    width: int,
    step_seconds: float,
) -> BufferSizes:
    k, q = workload.regressor_count, workload.target_count
    stack_capacity = STACK_BYTES // (8 * width * workload.state_size)
    # The block table's blocks lengthen until it fits in its budget.
    table_bytes = 8 * get_state_size(k, 1) * math.prod(shape)
    block_length = max(32, 1 << (table_bytes // BLOCK_TABLE_BYTES).bit_length())
    depth = min(max(stack_capacity, 6), MAXIMUM_STACK_DEPTH)
    steps = max(MAXIMUM_STACK_DEPTH, 8 * block_length)
    if workload.options.row_capacity:  # a window costs more than starting a run does
        depth = steps = ROW_SOLVER_STEPS
    # A pass with few jobs gets shorter runs, to fill one tile, or two if it is worth threads.
    jobs_per_run = math.ceil(shape[0] * shape[1] / q)
    seconds = window_count * jobs_per_run / width * step_seconds
    lane_count = width * (2 if seconds > MINIMUM_THREADED_SECONDS else 1)
    if (job_count := jobs_per_run * math.ceil(window_count / depth)) < 4 * lane_count:
        run_count = math.ceil(job_count / lane_count) * lane_count // jobs_per_run
        depth = steps = math.ceil(window_count / run_count)
    write_interval = PENDING_BYTES // (8 * width * q * (workload.field_count + 1))
    return BufferSizes(
        stack_depth=min(depth, window_count),
        stack_capacity=stack_capacity,
        maximum_steps=min(steps, window_count),
        write_interval=max(1, min(MAXIMUM_WRITE_INTERVAL, write_interval)),
        block_length=block_length,
        cache_capacity=ROW_CACHE_BYTES // (8 * width * (k + q + 1)) if width > 1 else 0,
    )


def compile_plan(
    shape: tuple[int, int, int],
    workload: Workload,
    stages: Sequence[Stage],
    variant: KernelVariant,
    sizes: BufferSizes,
    source: int = LEVELS,
) -> Plan:
    """`source` is the row source of each window's own moments."""
    region_sizes = [stage.get_workspace_size(workload, sizes) for stage in stages]
    _, *stage_offsets, vector_count = workspace.compute_offsets(
        [kernel.get_workspace_size(workload, sizes), *region_sizes]
    )
    check_memory(8 * variant.width * vector_count, "The workspace of one thread")
    run_jobs = compile_entry_point(kernel.run_jobs, variant)
    transform_address = hook_address = 0
    if source != LEVELS or any(stage.source_count > 1 for stage in stages):
        transform_address = compile_to_address(transform_row, call_transform_row, variant)
    get_hook = workload.solver.get_interval_hook
    if get_hook and any(stage.calls_interval_hook for stage in stages):
        hook_address = compile_to_address(get_hook(), call_describe_interval, variant)
    with_indices = [stage for stage in stages if stage.prepare_indices]
    stage_table = [
        (
            compile_to_address(stage.run, call_stage, variant),
            offset,
            with_indices.index(stage) if stage.prepare_indices else -1,
            stage.needs_rank_deficiency,
        )
        for stage, offset in zip(stages, stage_offsets, strict=True)
    ]
    compiled = kernel.CompiledProgram(
        workload.regressor_count,
        workload.product_count,
        workload.options,
        workload.output_layout,
        sizes,
        compile_to_address(workload.solver.solve, call_solver, variant),
        compile_to_address(advance_aggregator, call_advance_aggregator, variant),
        transform_address,
        hook_address,
        source,
        np.array(stage_table, np.int64),
    )
    workspace_size = variant.width * vector_count
    return Plan(shape, workload, stages, variant, sizes, run_jobs, compiled, workspace_size)

"""The compiled entry point: load a job into each lane, fit its windows, and write the outputs."""

from typing import Annotated, NamedTuple

from .compiler.buffers import (
    MatrixBuffer,
    allocate_buffer,
    gather,
    get_scalar_pointer,
    get_subbuffer,
    get_width,
)
from .compiler.jit import inlined, kernel
from .compiler.signatures import Reference, create_reference
from .compiler.simd import count_true, minimum, reduce_any, reduce_maximum, where
from .context import StageIndices, WindowContext, call_stage
from .moments.correlation import allocate_correlation, get_correlation_size
from .moments.reader import Reader, RowArrays
from .moments.row_cache import fill_row_cache
from .moments.sliding import (
    STACK,
    SlidingAggregator,
    call_advance_aggregator,
    get_aggregator_moments,
)
from .moments.state import MomentLayout, get_state_size
from .outputs import STATUS
from .spec import (
    OK,
    STATUS_COUNT,
    WRITABLE,
    BoolArray,
    ExecutionPlan,
    IndexArray,
    OffsetArray,
    OutputLayout,
    SolverOptions,
    Workload,
)
from .writer import (
    FIRST_WINDOW,
    PANEL,
    STEP_COUNT,
    TARGETS,
    Destination,
    collect_outputs,
    write_outputs,
)

# The columns of `Program.stages`.
ADDRESS, WORKSPACE_OFFSET, INDICES = range(3)


class Program(NamedTuple):
    """What to compute in each window."""

    options: SolverOptions
    layout: OutputLayout
    plan: ExecutionPlan
    solver_address: int
    aggregator_address: int
    transform_address: int
    hook_addresses: tuple[int, int]
    source: int  # of the window's own moments
    stages: Annotated[OffsetArray, 2]
    stage_indices: tuple[StageIndices, StageIndices, StageIndices]


class Windows(NamedTuple):
    start: Annotated[IndexArray, 1]
    end: Annotated[IndexArray, 1]
    is_short: Annotated[IndexArray, 1]  # empty if it does not apply


class Task(NamedTuple):
    jobs: Annotated[IndexArray, 2]
    status_counts: Annotated[OffsetArray, 1, WRITABLE]  # of every status but OK
    cancelled: Annotated[BoolArray, 1]


def get_workspace_size(workload: Workload, plan: ExecutionPlan) -> int:
    """Return the vectors that `run_jobs` allocates, before the workspaces of the stages."""
    k, q = workload.regressor_count, workload.target_count
    states = (2 + STACK + plan.stack_depth) * get_state_size(k, q)
    records = q * (workload.layout.size + plan.write_interval * (workload.field_count + 1))
    cache = (1 + plan.cache_capacity) * (k + q + 1)
    job = TARGETS + q + 3 * plan.maximum_steps
    return job + 2 * (k + 1) + states + cache + records + get_correlation_size(k, q)


def run_jobs(
    rows: RowArrays,
    windows: Windows,
    destination: Destination,
    program: Program,
    task: Task,
    workspace: MatrixBuffer,
) -> None:
    """Fit the jobs one tile at a time. A tile has a job in each lane."""
    plan, width = program.plan, get_width(workspace)
    k, q = rows.x.shape[1], task.jobs.shape[1] - TARGETS
    state_size = get_state_size(k, q)
    job, free = allocate_buffer(workspace, 1, TARGETS + q)
    differences, free = allocate_buffer(free, 1, k + 1)
    is_included, free = allocate_buffer(free, 1, k + 1)
    window_indices, free = allocate_buffer(free, 3, plan.maximum_steps)
    starts, ends = get_subbuffer(window_indices, 1, 0), get_subbuffer(window_indices, 2, 0)
    loaded, free = allocate_buffer(free, 2, state_size)
    states, free = allocate_buffer(free, STACK + plan.stack_depth, state_size)
    cache, free = allocate_buffer(free, 1 + plan.cache_capacity, k + q + int(rows.weights.size > 0))
    records, free = allocate_buffer(free, q, program.layout.size)
    pending, free = allocate_buffer(free, plan.write_interval, q * (len(destination.fields) + 1))

    decay_rate, drops_columns = 1 / rows.halflife, program.options.drops_columns
    sizes = create_reference(
        MomentLayout(k, q, state_size, decay_rate, differences, drops_columns, is_included), free
    )
    series = get_subbuffer(job, 0, PANEL)
    reader = Reader(
        create_reference(rows, free),
        sizes,
        series,
        loaded,
        plan.block_length,
        plan.level_count,
        program.source,
        program.transform_address,
        cache,
        job[0],
        0,
    )
    window, free = allocate_correlation(sizes, create_reference(program.layout, free), states, free)
    context = create_reference(
        WindowContext(
            reader=create_reference(reader, free),
            window=create_reference(window, free),
            options=create_reference(program.options, free),
            plan=create_reference(plan, free),
            solver_address=program.solver_address,
            aggregator_address=program.aggregator_address,
            hook_addresses=program.hook_addresses,
            window_indices=window_indices,
            starts=starts,
            ends=ends,
            is_short=windows.is_short,
            step_count=0,
            step=0,
            outputs=records,
            stage_indices=program.stage_indices[0],
        ),
        free,
    )
    aggregator = SlidingAggregator(states, plan.stack_depth, starts, ends)
    code, bounds = create_reference(program, free), create_reference(windows, free)
    result = create_reference(destination, free)

    for first in range(0, len(task.jobs), width):
        tile = task.jobs[first : first + width]
        load_jobs(tile, bounds, job, context)
        pending_count = 0
        for step in range(context.step_count):
            if task.cancelled[0]:
                return
            context.step = step
            fit_window(context, aggregator, code, workspace)
            count_statuses(context, job, task.status_counts)
            collect_outputs(result, records, sizes.q, get_subbuffer(pending, pending_count, 0))
            pending_count += 1
            if pending_count == plan.write_interval or step == context.step_count - 1:
                write_outputs(result, tile, job, pending, step + 1 - pending_count, pending_count)
                pending_count = 0


@kernel
def load_jobs(
    tile: IndexArray,
    windows: Reference[Windows],
    job: MatrixBuffer,
    context: Reference[WindowContext],
) -> None:
    """Load each lane's job and window bounds. Unused lanes repeat the last job, with no steps."""
    width, entries, step_count = get_width(job), get_scalar_pointer(job), 0
    for lane in range(width):
        source = min(lane, len(tile) - 1)
        for i in range(tile.shape[1]):
            entries[i * width + lane] = tile[source, i]
        step_count = max(step_count, tile[source, STEP_COUNT])
    for step in range(step_count):
        index = job[FIRST_WINDOW] + minimum(job[STEP_COUNT] - 1.0, step)
        context.window_indices[step] = index
        context.starts[step] = gather(windows.start, (index,))
        context.ends[step] = gather(windows.end, (index,))
    for lane in range(len(tile), width):
        entries[STEP_COUNT * width + lane] = 0.0
    context.step_count = step_count
    # The cache serves lanes that advance together, which one window in the middle indicates.
    origin, is_used = context.starts[0], job[STEP_COUNT] > step_count // 2
    progress = where(is_used, context.ends[step_count // 2] - origin, 0.0)
    row_count = int(reduce_maximum(context.ends[step_count - 1] - origin))
    if row_count > context.plan.cache_capacity or reduce_any(
        is_used & (progress != reduce_maximum(progress))
    ):
        row_count = 0
    fill_row_cache(context.reader, origin, row_count)


@inlined
def fit_window(
    context: Reference[WindowContext],
    aggregator: SlidingAggregator,
    program: Reference[Program],
    workspace: MatrixBuffer,
) -> None:
    step, stages = context.step, program.stages
    call_advance_aggregator(
        context.aggregator_address, aggregator, context.reader, step, context.step_count
    )
    context.window.moments = get_aggregator_moments(aggregator, step)
    for i in range(len(stages)):
        if stages[i, INDICES] >= 0:
            context.stage_indices = program.stage_indices[stages[i, INDICES]]
        stage_workspace = get_subbuffer(workspace, 0, stages[i, WORKSPACE_OFFSET])
        call_stage(stages[i, ADDRESS], context, stage_workspace)


@inlined
def count_statuses(
    context: Reference[WindowContext], job: MatrixBuffer, status_counts: OffsetArray
) -> None:
    for t in range(context.window.q):
        counted, status = job[STEP_COUNT] > context.step, context.outputs[t, STATUS]
        if t > 0:  # a short job repeats its last target
            counted &= job[TARGETS + t] != job[TARGETS + t - 1]
        if reduce_any(counted & (status != OK)):
            for code in range(OK + 1, STATUS_COUNT):
                status_counts[code] += count_true(counted & (status == code))

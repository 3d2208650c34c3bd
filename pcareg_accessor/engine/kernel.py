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
from .moments.reader import LOCATION_SIZE, Reader, RowArrays, locate_columns
from .moments.row_cache import fill_row_cache
from .moments.sliding import (
    STACK,
    SlidingAggregator,
    call_advance_aggregator,
    get_aggregator_moments,
)
from .moments.state import MomentLayout, get_state_size
from .outputs import STATUS
from .program import Workload
from .spec import (
    OK,
    STATUS_COUNT,
    WRITABLE,
    BoolArray,
    BufferSizes,
    IndexArray,
    OffsetArray,
    OutputLayout,
    SolverOptions,
)
from .writer import (
    FIRST_WINDOW,
    PANEL,
    STEP_COUNT,
    TARGET,
    Destination,
    buffer_outputs,
    write_outputs,
)

# The columns of `CompiledProgram.stages`. INDICES is an index in `Windows.stage_indices`, or -1.
ADDRESS, WORKSPACE_OFFSET, INDICES, NEEDS_RANK_DEFICIENCY = range(4)


class CompiledProgram(NamedTuple):
    """What to compute in each window."""

    regressor_count: int
    product_count: int
    options: SolverOptions
    output_layout: OutputLayout
    sizes: BufferSizes
    solver_address: int
    aggregator_address: int
    transform_address: int
    hook_address: int
    source: int  # of the window's own moments
    stages: Annotated[OffsetArray, 2]


class Windows(NamedTuple):
    start: Annotated[IndexArray, 1]
    end: Annotated[IndexArray, 1]
    has_too_few_times: Annotated[IndexArray, 1]  # empty unless the windows are pooled
    stage_indices: tuple[StageIndices, StageIndices, StageIndices]


class Task(NamedTuple):
    jobs: Annotated[IndexArray, 2]
    status_counts: Annotated[OffsetArray, 1, WRITABLE]  # of every status but OK
    cancelled: Annotated[BoolArray, 1]
    stops_at_residues: bool


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    """Return the vectors that `run_jobs` allocates, before the workspaces of the stages."""
    k, q = workload.regressor_count, workload.target_count
    states = (2 + STACK + sizes.stack_depth) * workload.state_size
    records = q * (workload.output_layout.size + sizes.write_interval * (workload.field_count + 1))
    cache = (1 + sizes.cache_capacity) * (k + q + 1)
    job = PANEL + 2 * q + LOCATION_SIZE * (k + q + 1) + 3 * sizes.maximum_steps
    return job + 2 * (k + 1) + states + cache + records + get_correlation_size(k, q)


def run_jobs(
    rows: RowArrays,
    windows: Windows,
    destination: Destination,
    program: CompiledProgram,
    task: Task,
    workspace: MatrixBuffer,
) -> bool:
    """Fit the jobs one tile at a time, with a job in each lane. Return whether it finished."""
    sizes, width = program.sizes, get_width(workspace)
    k, q = program.regressor_count, (task.jobs.shape[1] - PANEL) // 2
    product_count, other_count = program.product_count, k + q - program.product_count
    state_size = get_state_size(product_count, other_count)
    job, unused = allocate_buffer(workspace, 1, PANEL + 2 * q)
    columns, unused = allocate_buffer(unused, k + q + 1, LOCATION_SIZE)
    differences, unused = allocate_buffer(unused, 1, k + 1)
    is_included, unused = allocate_buffer(unused, 1, k + 1)
    window_indices, unused = allocate_buffer(unused, 3, sizes.maximum_steps)
    starts, ends = get_subbuffer(window_indices, 1, 0), get_subbuffer(window_indices, 2, 0)
    loaded, unused = allocate_buffer(unused, 2, state_size)
    states, unused = allocate_buffer(unused, STACK + sizes.stack_depth, state_size)
    cache, unused = allocate_buffer(unused, 1 + sizes.cache_capacity, k + q + rows.has_weights)
    records, unused = allocate_buffer(unused, q, program.output_layout.size)
    pending, unused = allocate_buffer(
        unused, sizes.write_interval, q * (len(destination.fields) + 1)
    )

    for j in range(k):
        is_included[j] = 1.0
    layout = MomentLayout(
        k=product_count,
        q=other_count,
        regressor_count=k,
        droppable_count=k if program.options.drops_columns else 0,
        state_size=state_size,
        decay_rate=1 / rows.halflife,
        mean_differences=differences,
        is_included=is_included,
        may_have_residues=False,
    )
    moment_layout = create_reference(layout, unused)
    series = get_subbuffer(job, 0, PANEL)
    reader = Reader(
        create_reference(rows, unused),
        moment_layout,
        series,
        columns,
        loaded,
        sizes.block_length,
        program.source,
        program.transform_address,
        cache,
        job[0],
        0,
    )
    window, unused = allocate_correlation(
        moment_layout, create_reference(program.output_layout, unused), states, unused
    )
    context = create_reference(
        WindowContext(
            reader=create_reference(reader, unused),
            window=create_reference(window, unused),
            options=create_reference(program.options, unused),
            sizes=create_reference(sizes, unused),
            solver_address=program.solver_address,
            aggregator_address=program.aggregator_address,
            hook_address=program.hook_address,
            window_indices=window_indices,
            starts=starts,
            ends=ends,
            has_too_few_times=windows.has_too_few_times,
            step_count=0,
            step=0,
            outputs=records,
            stage_indices=windows.stage_indices[0],
        ),
        unused,
    )
    aggregator = SlidingAggregator(states, sizes.stack_depth, starts, ends)
    compiled, bounds = create_reference(program, unused), create_reference(windows, unused)
    result = create_reference(destination, unused)

    for first in range(0, len(task.jobs), width):
        tile = task.jobs[first : first + width]
        load_jobs(tile, bounds, job, context)
        pending_count = 0
        for step in range(context.step_count):
            context.step = step
            fit_window(context, aggregator, compiled, bounds, workspace)
            if task.cancelled[0] or (task.stops_at_residues and moment_layout.may_have_residues):
                return False
            count_statuses(context, job, task.status_counts)
            buffer_outputs(result, records, q, get_subbuffer(pending, pending_count, 0))
            pending_count += 1
            if pending_count == sizes.write_interval or step == context.step_count - 1:
                write_outputs(result, tile, job, pending, step + 1 - pending_count, pending_count)
                pending_count = 0
    return True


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
    locate_columns(context.reader)
    # The row cache helps only if all lanes need the same cached row at each step. The middle step
    # is tested for that.
    origin, is_used = context.starts[0], job[STEP_COUNT] > step_count // 2
    progress = where(is_used, context.ends[step_count // 2] - origin, 0.0)
    row_count = int(reduce_maximum(context.ends[step_count - 1] - origin))
    if row_count > context.sizes.cache_capacity or reduce_any(
        is_used & (progress != reduce_maximum(progress))
    ):
        row_count = 0
    fill_row_cache(context.reader, origin, row_count)


@inlined
def fit_window(
    context: Reference[WindowContext],
    aggregator: SlidingAggregator,
    program: Reference[CompiledProgram],
    windows: Reference[Windows],
    workspace: MatrixBuffer,
) -> None:
    step, stages = context.step, program.stages
    call_advance_aggregator(
        context.aggregator_address, aggregator, context.reader, step, context.step_count
    )
    context.window.moments = get_aggregator_moments(aggregator, step)
    for i in range(len(stages)):
        if stages[i, NEEDS_RANK_DEFICIENCY] and not context.window.is_rank_deficient:
            continue
        if stages[i, INDICES] >= 0:
            context.stage_indices = windows.stage_indices[stages[i, INDICES]]
        stage_workspace = get_subbuffer(workspace, 0, stages[i, WORKSPACE_OFFSET])
        call_stage(stages[i, ADDRESS], context, stage_workspace)


@inlined
def count_statuses(
    context: Reference[WindowContext], job: MatrixBuffer, status_counts: OffsetArray
) -> None:
    for t in range(context.window.q):
        is_counted, status = job[STEP_COUNT] > context.step, context.outputs[t, STATUS]
        if t > 0:  # a job that has fewer than q series repeats its last one, which counts once
            panel, target = PANEL + 2 * t, TARGET + 2 * t
            is_counted &= (job[panel] != job[panel - 2]) | (job[target] != job[target - 2])
        if reduce_any(is_counted & (status != OK)):
            for failure in range(OK + 1, STATUS_COUNT):
                status_counts[failure] += count_true(is_counted & (status == failure))

"""What the main kernel passes to a stage, and the signatures of stages and solvers."""

from typing import Annotated, NamedTuple

from .compiler.buffers import MatrixBuffer, gather
from .compiler.jit import kernel
from .compiler.signatures import Reference, indirect
from .compiler.simd import FloatVector, Mask, maximum
from .moments.correlation import WindowCorrelation
from .moments.reader import Reader
from .moments.state import NEWEST_TIME
from .spec import BufferSizes, IndexArray, SolverOptions

type StageIndices = Annotated[IndexArray, 4]  # (index, panel, target, window or row)


class WindowContext(NamedTuple):
    reader: Reference[Reader]
    window: Reference[WindowCorrelation]
    options: Reference[SolverOptions]
    sizes: Reference[BufferSizes]
    solver_address: int
    aggregator_address: int
    hook_address: int  # of the solver's interval hook, or 0
    window_indices: MatrixBuffer  # by step, as are the next two
    starts: MatrixBuffer
    ends: MatrixBuffer
    has_too_few_times: Annotated[IndexArray, 1]  # by window, or empty
    step_count: int
    step: int
    outputs: MatrixBuffer  # the current window's record for each target
    stage_indices: StageIndices  # from the current stage's `prepare_indices`


@indirect
def call_stage(address: int, context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    """Call a stage's ``run``. See `program.Stage`."""


@indirect
def call_solver(
    address: int,
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    """Call a solver's ``solve``. See `program.Solver`."""


@indirect
def call_describe_interval(
    address: int,
    context: Reference[WindowContext],
    t: int,
    deviations: MatrixBuffer,
    block_count: FloatVector,
    workspace: MatrixBuffer,
) -> None:
    """Write the interval terms of target `t`, and clear IDENTIFIED if the interval is unbounded.

    Each row of `deviations` is a refit minus the fit, and then 1 if that refit is used, or else 0.
    """


@kernel
def gather_stage_index(context: Reference[WindowContext], index: int, step: int) -> FloatVector:
    """Return entry `index` of the stage's indices, for each lane's series and window."""
    series = context.reader.series
    return gather(
        context.stage_indices, (index, series[0], series[1], context.window_indices[step])
    )


@kernel
def compute_age(context: Reference[WindowContext]) -> FloatVector:
    """Return the time from the window's newest valid row to its last row, under decay."""
    last_row = maximum(context.ends[context.step] - 1.0, 0.0)
    end_time = gather(context.reader.rows.decay_times, (last_row,))
    return end_time - context.window.moments[NEWEST_TIME]

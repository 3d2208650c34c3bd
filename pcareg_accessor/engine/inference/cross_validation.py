"""Select each target's component count by its held-out squared error over consecutive folds."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference, create_reference
from ..compiler.simd import FloatVector, Mask, exp2, where
from ..context import WindowContext
from ..data import Data
from ..moments import blocks
from ..moments.correlation import (
    MEAN,
    WindowCorrelation,
    allocate_correlation,
    compute_residual_squares,
    get_correlation_size,
    standardise_moments,
)
from ..moments.state import COUNT, NEWEST_TIME, WEIGHT, get_state_size
from ..outputs import HYPERPARAMETER, STATUS, X_ROTATIONS, Y_LOADING
from ..program import Stage, Workload
from ..spec import TOO_FEW_ROWS, Bounds, BufferSizes, IndexArray, SolverOptions
from ..stages import coefficients
from ..stages.components import get_section, get_vector
from .edges import compute_block_edges

FOLD_COUNT = 5


def prepare_indices(data: Data, bounds: Bounds, options: SolverOptions) -> IndexArray:
    purge, weighted = max(options.horizon - 1, 0), bounds.decay_times is not None
    return compute_block_edges(data, bounds, options, FOLD_COUNT, purge, weighted)


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    k, q, output_layout = workload.regressor_count, workload.target_count, workload.output_layout
    component_count, state_size = workload.options.component_count, get_state_size(k, q)
    return (
        blocks.get_blocks_size(FOLD_COUNT, workload.options.horizon > 1, state_size, sizes)
        + state_size
        + q * (output_layout.components + component_count * (output_layout.component_size + 1) + 1)
        + 2 * get_correlation_size(k, q)
        + max(3 * k, coefficients.get_workspace_size(workload, sizes))
    )


def estimate_cost(workload: Workload) -> float:
    state_size = get_state_size(workload.regressor_count, workload.target_count)
    return FOLD_COUNT * (24 * state_size + 2 * coefficients.estimate_cost(workload))


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    moment_layout, output_layout = context.reader.moment_layout, context.window.output_layout
    options = create_reference(context.options, workspace)
    options.min_rows, options.with_components = options.min_refit_rows, True
    q, decay_rate = moment_layout.q, moment_layout.decay_rate
    maximum_count = options.component_count
    folds, workspace = blocks.allocate_blocks(context, FOLD_COUNT, options.horizon > 1, workspace)
    moments, workspace = allocate_buffer(workspace, 1, moment_layout.state_size)
    record_size = output_layout.components + maximum_count * output_layout.component_size
    refits, workspace = allocate_buffer(workspace, q, record_size)
    errors, workspace = allocate_buffer(workspace, q, maximum_count + 1)
    training, workspace = allocate_correlation(moment_layout, output_layout, moments, workspace)
    held_out, workspace = allocate_correlation(moment_layout, output_layout, moments, workspace)
    train, test = create_reference(training, workspace), create_reference(held_out, workspace)
    fold_blocks = create_reference(folds, workspace)

    blocks.advance_blocks(fold_blocks, context)
    for i in range(q * (maximum_count + 1)):
        errors[i] = 0.0
    for fold in range(FOLD_COUNT):
        blocks.merge_other_blocks(moments, fold_blocks, context, fold, fold + 1)
        for t in range(q):
            refits[t, HYPERPARAMETER] = maximum_count
        coefficients.estimate_coefficients(
            context.solver_address, train, options, refits, workspace
        )
        test.moments = blocks.get_block_moments(fold_blocks, fold, context.step)
        standardise_moments(test, True)
        age = context.window.moments[NEWEST_TIME] - test.moments[NEWEST_TIME]
        decay_factor = exp2(-age * decay_rate) if decay_rate > 0 else 1.0
        for t in range(q):
            scored = (test.moments[COUNT] > 0.0) & (refits[t, STATUS] != TOO_FEW_ROWS)
            error_curve = get_subbuffer(errors, 0 if options.joint else t, 0)
            refit = get_subbuffer(refits, t, 0)
            _add_held_out_errors(
                test, t, refit, maximum_count, scored, decay_factor, error_curve, workspace
            )
    for t in range(q):
        error_curve = get_subbuffer(errors, 0 if options.joint else t, 0)
        best_count, best_error = 1.0, error_curve[1]
        for count in range(2, maximum_count + 1):
            # A gain below 1e-14 of the error with no components is rounding error.
            is_better = error_curve[count] < best_error - 1e-14 * error_curve[0]
            best_count = where(is_better, count, best_count)
            best_error = where(is_better, error_curve[count], best_error)
        context.outputs[t, HYPERPARAMETER] = best_count


@kernel
def _add_held_out_errors(
    test: Reference[WindowCorrelation],
    t: int,
    refit: MatrixBuffer,
    maximum_count: int,
    scored: Mask,
    decay_factor: FloatVector,
    errors: MatrixBuffer,
    workspace: MatrixBuffer,
) -> None:
    """Add the squared error in `test` of the refit's first 0 to `maximum_count` components."""
    k, output_layout, columns = test.k, test.output_layout, test.columns
    scales = get_subbuffer(refit, 0, output_layout.scales)
    slopes, workspace = allocate_buffer(workspace, 1, k)
    bias = columns[MEAN, k + t] - refit[output_layout.centres + k]
    for j in range(k):
        slopes[j] = 0.0
    for count in range(maximum_count + 1):
        if count:
            section = get_section(output_layout, refit, count - 1)
            rotation = get_vector(output_layout, section, X_ROTATIONS)
            loading = section[Y_LOADING] * scales[k]
            is_used = abs(loading) < np.inf  # The loading of an unused component is NaN.
            for j in range(k):
                change = where(is_used, loading * rotation[j] / scales[j], 0.0)
                slopes[j] += change
                bias -= change * (columns[MEAN, j] - refit[output_layout.centres + j])
        squares = compute_residual_squares(test, t, slopes, workspace)
        errors[count] += where(
            scored, decay_factor * (squares + test.moments[WEIGHT] * bias * bias), 0.0
        )


STAGE = Stage(
    run_stage, get_workspace_size, estimate_cost, prepare_indices, index_count=3 * FOLD_COUNT + 2
)

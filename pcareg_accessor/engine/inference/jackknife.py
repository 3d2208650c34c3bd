"""The covariance of refits that each leave out one block of rows.

The window is cut into 20 blocks, and adjacent ones are merged until each is several times as long
as the serial dependence of the residuals. The `durbin_watson` stage must run first to measure that.
"""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference, create_reference
from ..compiler.simd import full_like, maximum, reduce_any, where
from ..context import WindowContext, call_describe_interval, gather_stage_index
from ..data import Data
from ..moments import blocks
from ..moments.correlation import (
    allocate_correlation,
    compute_effective_count,
    get_correlation_size,
)
from ..moments.state import COUNT, get_state_size
from ..outputs import (
    DURBIN_WATSON,
    FAILED_REFIT,
    HYPERPARAMETER,
    IDENTIFIED,
    INTERCEPT,
    NOT_IDENTIFIED,
    STATUS,
    TOO_FEW_BLOCKS,
)
from ..program import Stage, Workload
from ..spec import LAST_SOLVED, RANK_DEFICIENT, Bounds, BufferSizes, IndexArray, SolverOptions
from ..stages import coefficients
from .accumulation import add_outer_product, clear_covariances, finish_covariance
from .edges import CROSS_SECTION, DISTINCT_TIMES, compute_block_edges

BLOCK_COUNT = 20
MERGED_BLOCK_COUNTS = (20, 10, 5, 4, 2)


def prepare_indices(data: Data, bounds: Bounds, options: SolverOptions) -> IndexArray:
    return compute_block_edges(data, bounds, options, BLOCK_COUNT, 0, True)


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    k, q = workload.regressor_count, workload.target_count
    return (
        blocks.get_blocks_size(BLOCK_COUNT, False, get_state_size(k, q), sizes)
        + get_state_size(k, q)
        + q * (workload.output_layout.standard_errors + 1 + BLOCK_COUNT * (k + 2))
        + get_correlation_size(k, q)
        + max(coefficients.get_workspace_size(workload, sizes), 2 * (k + 1), BLOCK_COUNT)
    )


def estimate_cost(workload: Workload) -> float:
    state_size = get_state_size(workload.regressor_count, workload.target_count)
    return BLOCK_COUNT * (12 * state_size + coefficients.estimate_cost(workload))


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    moment_layout, output_layout = context.reader.moment_layout, context.window.output_layout
    options = create_reference(context.options, workspace)
    options.min_rows, options.variance_fraction = options.min_refit_rows, np.inf
    options.is_refit, options.with_components, options.with_identification = True, False, False
    q, term_count, outputs = moment_layout.q, moment_layout.k + 1, context.outputs
    allocated, workspace = blocks.allocate_blocks(context, BLOCK_COUNT, False, workspace)
    moments, workspace = allocate_buffer(workspace, 1, moment_layout.state_size)
    refits, workspace = allocate_buffer(workspace, q, output_layout.standard_errors)
    block_counts, workspace = allocate_buffer(workspace, 1, q)
    deviations, workspace = allocate_buffer(workspace, q * BLOCK_COUNT, term_count + 1)
    training, workspace = allocate_correlation(moment_layout, output_layout, moments, workspace)
    train = create_reference(training, workspace)
    row_blocks = create_reference(allocated, workspace)

    blocks.advance_blocks(row_blocks, context)
    _choose_block_counts(context, block_counts)
    for i in range(q * BLOCK_COUNT * (term_count + 1)):
        deviations[i] = 0.0
    for count in MERGED_BLOCK_COUNTS:
        is_needed, length = False, BLOCK_COUNT // count
        for t in range(q):
            is_needed |= reduce_any(block_counts[t] == count)
        if not is_needed:
            continue
        for g in range(count):
            row_count = 0.0
            for block in range(g * length, (g + 1) * length):
                row_count += blocks.get_block_moments(row_blocks, block, context.step)[COUNT]
            blocks.merge_other_blocks(moments, row_blocks, context, g * length, (g + 1) * length)
            for t in range(q):
                refits[t, HYPERPARAMETER] = outputs[t, HYPERPARAMETER]
            coefficients.estimate_coefficients(
                context.solver_address, train, options, refits, workspace
            )
            for t in range(q):
                is_used, row = (block_counts[t] == count) & (row_count > 0.0), t * BLOCK_COUNT + g
                for j in range(term_count):
                    deviation = refits[t, INTERCEPT + j] - outputs[t, INTERCEPT + j]
                    deviations[row, j] = where(is_used, deviation, deviations[row, j])
                is_deficient = is_used & (refits[t, STATUS] == RANK_DEFICIENT)
                if reduce_any(is_deficient):
                    for j in range(term_count):
                        is_excluded = is_deficient & (
                            refits[t, output_layout.is_excluded + j] > 0.0
                        )
                        deviations[row, j] = where(is_excluded, np.nan, deviations[row, j])
                deviations[row, term_count] += where(is_used, 1.0, 0.0)
    clear_covariances(context, outputs)
    for t in range(q):
        _summarise_refits(context, t, get_subbuffer(deviations, t * BLOCK_COUNT, 0), workspace)


@kernel
def _choose_block_counts(context: Reference[WindowContext], block_counts: MatrixBuffer) -> None:
    """Write the largest block count that gives each block 1 + 5 (m - 1) rows or times, or 0.

    m is the length of the serial dependence: the horizon, or 2 over the Durbin-Watson statistic.
    """
    time_count = gather_stage_index(context, BLOCK_COUNT + 1, context.step)
    size = where(time_count > 0.0, time_count, compute_effective_count(context.window))
    horizon = where(time_count == CROSS_SECTION, 1.0, max(context.options.horizon, 1))
    for t in range(context.window.q):
        serial_length = where(
            time_count == DISTINCT_TIMES, 2.0 / context.outputs[t, DURBIN_WATSON], 1.0
        )
        limit = size / (5.0 * maximum(serial_length, horizon) - 4.0) * (1.0 + 1e-9)
        chosen = 0.0
        for count in MERGED_BLOCK_COUNTS:
            chosen = maximum(where(limit >= count, count, 0.0), chosen)
        block_counts[t] = where(context.outputs[t, STATUS] <= LAST_SOLVED, chosen, 0.0)


@kernel
def _summarise_refits(
    context: Reference[WindowContext], t: int, deviations: MatrixBuffer, workspace: MatrixBuffer
) -> None:
    record, term_count = get_subbuffer(context.outputs, t, 0), context.window.k + 1
    count = full_like(deviations[0], 0.0)
    for g in range(BLOCK_COUNT):
        count += deviations[g, term_count]
    if context.hook_address:
        call_describe_interval(context.hook_address, context, t, deviations, count, workspace)
    means, centred = allocate_buffer(workspace, 1, term_count)
    for j in range(term_count):
        total = 0.0
        for g in range(BLOCK_COUNT):
            total += deviations[g, j]
        means[j] = total / count
    is_identified = record[IDENTIFIED] > 0.0
    factor = where((count > 1.0) & is_identified, (count - 1.0) / count, np.nan)
    for g in range(BLOCK_COUNT):
        for j in range(term_count):
            centred[j] = deviations[g, j] - means[j]
        add_outer_product(context, record, centred, factor * deviations[g, term_count])
    cause = where(count > 1.0, where(is_identified, FAILED_REFIT, NOT_IDENTIFIED), TOO_FEW_BLOCKS)
    finish_covariance(context, t, count - 1.0, cause)


STAGE = Stage(
    run_stage,
    get_workspace_size,
    estimate_cost,
    prepare_indices,
    index_count=BLOCK_COUNT + 2,
    calls_interval_hook=True,
)

"""Newey and West's covariance of OLS, with Bartlett weights. With no lags it is White's HC0.

With L lags it is the sum of outer products of the moving sums of L + 1 influences, over L + 1.
"""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import full_like, reduce_any, where
from ..context import WindowContext
from ..moments.reader import load_row
from ..moments.state import COUNT
from ..outputs import TOO_FEW_BLOCKS
from ..program import Stage, Workload
from ..spec import BufferSizes
from .accumulation import add_outer_product, clear_covariances, finish_covariance
from .influence import compute_influence, estimate_row_cost, get_influence_size, prepare_influence


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    value_count = workload.target_count * (workload.regressor_count + 1)
    return get_influence_size(workload) + (workload.options.lag_count + 2) * value_count


def estimate_cost(workload: Workload) -> float:
    return (workload.window_length + workload.options.lag_count) * estimate_row_cost(workload)


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    q, term_count, outputs = context.window.q, context.window.k + 1, context.outputs
    length, reader = context.options.lag_count + 1, context.reader
    influence, workspace = prepare_influence(context, workspace)
    sums, workspace = allocate_buffer(workspace, q, term_count)
    ring_buffer, workspace = allocate_buffer(workspace, length, q * term_count)
    for i in range((length + 1) * q * term_count):  # This also clears the adjacent `ring_buffer`.
        sums[i] = 0.0
    clear_covariances(context, outputs)
    row, end = context.starts[context.step], context.ends[context.step]
    factor, position, remaining_steps = full_like(row, 1.0 / length), 0, length
    while remaining_steps:
        load_row(reader, row, row < end)
        is_skipped = (row < end) & (reader.loaded[COUNT] == 0.0)
        if length > 1 and reduce_any(is_skipped):  # Lags count only valid rows, so skip the others.
            row += where(is_skipped, 1.0, 0.0)
            continue
        compute_influence(context, influence)
        row += 1.0
        remaining_steps -= 0 if reduce_any(row < end) else 1
        if length > 1:
            for i in range(q * term_count):
                sums[i] += influence.values[i] - ring_buffer[position, i]
                ring_buffer[position, i] = influence.values[i]
        position = position + 1 if position + 1 < length else 0
        for t in range(q):
            vector = get_subbuffer(sums if length > 1 else influence.values, t, 0)
            add_outer_product(context, get_subbuffer(outputs, t, 0), vector, factor)
    for t in range(q):
        finish_covariance(context, t, full_like(factor, np.inf), TOO_FEW_BLOCKS)


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)

"""The one-way or two-way cluster-robust covariance of OLS, with statsmodels' corrections."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, gather, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, full_like, reduce_any, where
from ..context import WindowContext
from ..data import Data
from ..moments.reader import load_row
from ..moments.state import COUNT
from ..outputs import MODEL_DF, TOO_FEW_CLUSTERS
from ..program import Stage, Workload
from ..spec import Bounds, BufferSizes, IndexArray, SolverOptions
from .accumulation import add_outer_product, clear_covariances, finish_covariance
from .influence import (
    Influence,
    compute_influence,
    estimate_row_cost,
    get_influence_size,
    prepare_influence,
)


def prepare_indices(data: Data, bounds: Bounds, options: SolverOptions) -> IndexArray:
    """Return the previous and the next sorted row in the same cluster, for each clustering.

    Two clusterings are followed by their intersection.
    """
    assert bounds.cluster_codes is not None
    clusterings, row_count = list(bounds.cluster_codes.astype(np.int64)), data.shape[2]
    if len(clusterings) == 2:
        clusterings.append(clusterings[0] << 32 | clusterings[1])
    links = np.empty((len(clusterings), 2, row_count + 1), np.int32)
    links[:, 0], links[:, 1] = -1, row_count
    for (previous_rows, next_rows), codes in zip(links, clusterings, strict=True):
        order = np.argsort(codes, kind="stable")
        is_linked = codes[order[1:]] == codes[order[:-1]]
        earlier, later = order[:-1][is_linked], order[1:][is_linked]
        previous_rows[later], next_rows[earlier] = earlier, later
    return links.reshape(2 * len(links), 1, 1, row_count + 1)


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    return get_influence_size(workload) + workload.target_count * (
        workload.regressor_count + 1 + workload.output_layout.size
    )


def estimate_cost(workload: Workload) -> float:
    return 3 * workload.window_length * estimate_row_cost(workload)


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window, outputs, output_layout = context.window, context.outputs, context.window.output_layout
    errors_offset, covariance_offset = output_layout.standard_errors, output_layout.covariance
    term_count, row_count = window.k + 1, window.moments[COUNT]
    influence, workspace = prepare_influence(context, workspace)
    sums, workspace = allocate_buffer(workspace, window.q, term_count)
    partial, workspace = allocate_buffer(workspace, window.q, output_layout.size)
    clear_covariances(context, outputs)
    correction = (row_count - 1.0) / (
        row_count - (outputs[MODEL_DF] + int(context.options.intercept))
    )
    for clustering in range(len(context.stage_indices) // 2):
        count = _sum_over_clusters(context, clustering, influence, sums, partial)
        factor = where(count > 1.0, correction * count / (count - 1.0), np.nan)
        factor = -factor if clustering == 2 else factor
        for t in range(window.q):
            for j in range(errors_offset, errors_offset + term_count):
                outputs[t, j] += factor * partial[t, j]
            if context.options.with_covariance:
                for j in range(covariance_offset, covariance_offset + term_count * term_count):
                    outputs[t, j] += factor * partial[t, j]
    for t in range(window.q):
        finish_covariance(context, t, full_like(row_count, np.inf), TOO_FEW_CLUSTERS)


@kernel
def _sum_over_clusters(
    context: Reference[WindowContext],
    clustering: int,
    influence: Influence,
    sums: MatrixBuffer,
    records: MatrixBuffer,
) -> FloatVector:
    """Write the outer products of each cluster's summed influence. Return the cluster count."""
    links, q = context.stage_indices, context.window.q
    start, end = context.starts[context.step], context.ends[context.step]
    value_count = q * (context.window.k + 1)
    clear_covariances(context, records)
    for i in range(value_count):
        sums[i] = 0.0
    # Each lane scans for the next row that starts a cluster, then follows that cluster's links.
    first_row, row, cluster_count, cluster_size = start - 1.0, end, 0.0, 0.0
    while True:
        is_searching = (row >= end) & (first_row < end)
        while reduce_any(is_searching):
            first_row += where(is_searching, 1.0, 0.0)
            row = where(is_searching, first_row, row)
            previous_row = gather(
                links, (2 * clustering, 0, 0, where(is_searching, first_row, 0.0))
            )
            is_searching &= (first_row < end) & (previous_row >= start)
        active_mask = row < end
        if not reduce_any(active_mask):
            return cluster_count
        load_row(context.reader, row, active_mask)
        compute_influence(context, influence)
        cluster_size += context.reader.loaded[COUNT]
        for i in range(value_count):
            sums[i] += influence.values[i]
        next_row = gather(links, (2 * clustering + 1, 0, 0, where(active_mask, row, 0.0)))
        row = where(active_mask, next_row, row)
        is_complete = (row >= end) & (cluster_size > 0.0)
        if reduce_any(is_complete):
            indicator = where(is_complete, 1.0, 0.0)
            for t in range(q):
                add_outer_product(
                    context, get_subbuffer(records, t, 0), get_subbuffer(sums, t, 0), indicator
                )
            for i in range(value_count):
                sums[i] = where(is_complete, 0.0, sums[i])
            cluster_count += indicator
            cluster_size = where(is_complete, 0.0, cluster_size)


STAGE = Stage(run_stage, get_workspace_size, estimate_cost, prepare_indices)

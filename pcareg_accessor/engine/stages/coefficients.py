"""Call the solver, and convert its slopes to the data's units."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, gather
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import Mask, reduce_any, where
from ..context import WindowContext, call_solver, compute_age
from ..moments.correlation import INVERSE_NORM, MEAN, NORM, WindowCorrelation, standardise_moments
from ..moments.state import COUNT
from ..outputs import HYPERPARAMETER, IDENTIFIED, INTERCEPT, SLOPES, STATUS
from ..program import Stage, Workload
from ..spec import LAST_SOLVED, SINGULAR, STALE, TOO_FEW_ROWS, BufferSizes, SolverOptions


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    k, q = workload.regressor_count, workload.target_count
    return workload.solver.get_workspace_size(k, q, workload.options)


def estimate_cost(workload: Workload) -> float:
    k, q = workload.regressor_count, workload.target_count
    return 100 + workload.solver.estimate_cost(k, q, workload.options)


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window, options, outputs = context.window, context.options, context.outputs
    if not options.cross_validate:
        for t in range(window.q):
            outputs[t, HYPERPARAMETER] = options.hyperparameter
    if options.with_identification:
        for t in range(window.q):
            outputs[t, IDENTIFIED] = 1.0
    estimate_coefficients(context.solver_address, window, options, outputs, workspace)
    if context.has_too_few_times.size:
        flags = gather(context.has_too_few_times, (context.window_indices[context.step],))
        _discard_fits(context, flags > 0.0, float(TOO_FEW_ROWS))
    if options.expires:
        _discard_fits(context, compute_age(context) > context.reader.rows.halflife, float(STALE))


@kernel
def _discard_fits(context: Reference[WindowContext], lanes: Mask, status: float) -> None:
    outputs = context.outputs
    if not reduce_any(lanes):
        return
    for t in range(context.window.q):
        is_discarded = lanes & (outputs[t, STATUS] != TOO_FEW_ROWS)
        outputs[t, STATUS] = where(is_discarded, status, outputs[t, STATUS])
        for j in range(context.window.k + 1):
            outputs[t, INTERCEPT + j] = where(is_discarded, np.nan, outputs[t, INTERCEPT + j])


@kernel
def estimate_coefficients(
    solver_address: int,
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    workspace: MatrixBuffer,
) -> None:
    """Write each target's status and coefficients, which are NaN where the fit fails."""
    k, columns = window.k, window.columns
    has_min_rows = window.moments[COUNT] >= options.min_rows
    standardise_moments(window, options.intercept)
    if reduce_any(has_min_rows):
        call_solver(solver_address, window, options, outputs, has_min_rows, workspace)
    shared_norms = 0.0
    for column in range(k + window.q if options.joint else k):
        shared_norms += columns[NORM, column]
    for t in range(window.q):
        norm = columns[NORM, k + t]
        status = where(shared_norms + norm >= 0.0, outputs[t, STATUS], SINGULAR)
        outputs[t, STATUS] = status = where(has_min_rows, status, TOO_FEW_ROWS)
        norm = where(status <= LAST_SOLVED, norm, np.nan)
        intercept = columns[MEAN, k + t]
        for j in range(k):
            slope = outputs[t, SLOPES + j] * norm * columns[INVERSE_NORM, j]
            outputs[t, SLOPES + j] = slope
            intercept -= slope * columns[MEAN, j]
        # Without an intercept the entry is 0, or NaN like the slopes if the fit failed.
        outputs[t, INTERCEPT] = intercept if options.intercept else where(norm >= 0.0, 0.0, np.nan)


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)

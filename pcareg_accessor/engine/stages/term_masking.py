"""Write which terms a solved window has no estimate of, and set their outputs to NaN.

They are the regressors that `column_selection` left out, and the terms that a rank-deficient window
does not identify. This runs last, because the other stages need a finite solution.
"""

from dataclasses import replace

import numpy as np

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, reduce_any, where
from ..context import WindowContext
from ..moments.correlation import MEAN
from ..outputs import INTERCEPT, STATUS, VECTOR_COUNT
from ..program import Stage, Workload, get_no_workspace
from ..spec import LAST_SOLVED, RANK_DEFICIENT
from .components import get_section, get_vector


def estimate_cost(workload: Workload) -> float:
    return workload.target_count * (workload.regressor_count + 1)


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window = context.window
    output_layout, is_included = window.output_layout, window.moment_layout.is_included
    for t in range(window.q):
        record = get_subbuffer(context.outputs, t, 0)
        is_deficient = record[STATUS] == RANK_DEFICIENT
        is_solved = record[STATUS] <= LAST_SOLVED
        for term in range(window.k + 1):
            is_excluded = is_deficient & (record[output_layout.is_excluded + term] > 0.0)
            if term:
                is_excluded |= is_solved & (is_included[term - 1] == 0.0)
                record[output_layout.means + term - 1] = window.columns[MEAN, term - 1]
            record[output_layout.is_excluded + term] = where(is_excluded, 1.0, 0.0)
            record[output_layout.solution + term] = record[INTERCEPT + term]
            if reduce_any(is_excluded):
                _mask_term(context, record, term, where(is_excluded, np.nan, 0.0))


@kernel
def _mask_term(
    context: Reference[WindowContext], record: MatrixBuffer, term: int, nan_if_excluded: FloatVector
) -> None:
    output_layout, options = context.window.output_layout, context.options
    term_count = context.window.k + 1
    record[INTERCEPT + term] += nan_if_excluded
    record[output_layout.standard_errors + term] += nan_if_excluded
    if options.with_covariance:
        for other in range(term_count):
            record[output_layout.covariance + term * term_count + other] += nan_if_excluded
            record[output_layout.covariance + other * term_count + term] += nan_if_excluded
    if options.with_components and term:
        record[output_layout.centres + term - 1] += nan_if_excluded
        record[output_layout.column_resid_std + term - 1] += nan_if_excluded
        for a in range(options.component_count):
            section = get_section(output_layout, record, a)
            for kind in range(VECTOR_COUNT):
                get_vector(output_layout, section, kind)[term - 1] += nan_if_excluded


STAGE = Stage(run_stage, get_no_workspace, estimate_cost)
RANK_DEFICIENT_STAGE = replace(STAGE, needs_rank_deficiency=True)

"""Sum outer products into a record's covariance matrix, or only into its diagonal."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, sqrt, where
from ..context import WindowContext
from ..outputs import DEGREES_OF_FREEDOM, INFINITE_CAUSE, STATUS
from ..spec import LAST_SOLVED


@kernel
def clear_covariances(context: Reference[WindowContext], records: MatrixBuffer) -> None:
    output_layout, term_count = context.window.output_layout, context.window.k + 1
    for t in range(context.window.q):
        for j in range(term_count):
            records[t, output_layout.standard_errors + j] = 0.0
        if context.options.with_covariance:
            for j in range(term_count * term_count):
                records[t, output_layout.covariance + j] = 0.0


@kernel
def add_outer_product(
    context: Reference[WindowContext],
    record: MatrixBuffer,
    vector: MatrixBuffer,
    factor: FloatVector,
) -> None:
    output_layout, term_count = context.window.output_layout, context.window.k + 1
    variances = get_subbuffer(record, 0, output_layout.standard_errors)
    covariance = get_subbuffer(record, 0, output_layout.covariance)
    for i in range(term_count):
        variances[i] += factor * vector[i] * vector[i]
    if context.options.with_covariance:
        for i in range(term_count):
            for j in range(i):
                covariance[i * term_count + j] += factor * vector[i] * vector[j]


@kernel
def finish_covariance(
    context: Reference[WindowContext],
    t: int,
    degrees_of_freedom: FloatVector,
    cause: FloatVector | int,
) -> None:
    """Convert target `t`'s variances to standard errors, which are NaN if the fit failed.

    Otherwise a NaN or negative variance becomes inf, for the reason ``INFINITE_CAUSES[cause]``.
    """
    output_layout, term_count = context.window.output_layout, context.window.k + 1
    record = get_subbuffer(context.outputs, t, 0)
    errors = get_subbuffer(record, 0, output_layout.standard_errors)
    nan_if_failed = where(record[STATUS] <= LAST_SOLVED, 0.0, np.nan)
    record[DEGREES_OF_FREEDOM] = (
        where(degrees_of_freedom >= 1.0, degrees_of_freedom, 1.0) + nan_if_failed
    )
    record[INFINITE_CAUSE] = cause
    for i in range(term_count):
        errors[i] = where(errors[i] >= 0.0, errors[i], np.inf) + nan_if_failed
    if context.options.with_covariance:
        for i in range(term_count):
            record[output_layout.covariance + i * term_count + i] = errors[i]
            for j in range(i):
                lower = output_layout.covariance + i * term_count + j
                upper = output_layout.covariance + j * term_count + i
                variances = errors[i] + errors[j]
                record[lower] = record[upper] = where(variances < np.inf, record[lower], variances)
    for i in range(term_count):
        errors[i] = sqrt(errors[i])
